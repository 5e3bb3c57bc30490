import os
import sys
from contextlib import closing
from multiprocessing.connection import Connection

import pytest

from detpost.batch.processes import ForkedPool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def test_results_and_errors_come_back():
    with closing(ForkedPool(lambda number: 6 // number, 2)) as pool:
        assert [each.result(60) for each in list(map(pool.submit, (1, 2, 3)))] == [6, 3, 2]
        assert isinstance(pool.submit(0).exception(60), ZeroDivisionError)


def test_a_worker_that_dies_in_the_middle_of_its_answer():
    def die_while_sending(_):
        Connection._send = lambda pipe, data: os._exit(os.write(pipe.fileno(), data[:9]))
        return bytes(1000)

    with closing(ForkedPool(die_while_sending, 2)) as pool:
        assert isinstance(pool.submit(0).exception(60), ChildProcessError)
