"""Times Paddle or MXNet, which need environments of their own. Needs NumPy, but not detpost.

python -m benchmarks.other_environment paddle|mxnet INPUT.npz
"""

import sys

import numpy as np

from benchmarks.timing import milliseconds


def paddle(arrays):
    import paddle

    given = [arrays[name] for name in ("scores", "deltas", "im_shape", "anchors")]
    tensors = [paddle.to_tensor(array) for array in (*given, np.ones_like(arrays["anchors"]))]
    options = {"nms_thresh": 0.7, "min_size": 1, "return_rois_num": True}
    return lambda: paddle.vision.ops.generate_proposals(*tensors, **options)


def mxnet(arrays):
    from mxnet import nd

    given = [nd.array(a) for a in (arrays["cls_prob"], arrays["loc_pred"], arrays["anchors"][None])]
    return lambda: nd.contrib.MultiBoxDetection(
        *given, threshold=0.1, nms_threshold=0.6
    ).wait_to_read()


if __name__ == "__main__":
    print(milliseconds({"paddle": paddle, "mxnet": mxnet}[sys.argv[1]](dict(np.load(sys.argv[2])))))
