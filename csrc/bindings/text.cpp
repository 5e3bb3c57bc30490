#include <nanobind/ndarray.h>

#include "bindings/bindings.h"
#include "cpu/text/masks.h"
#include "cpu/text/rows.h"
#include "cpu/text/table.h"

namespace detpost {
namespace {

using namespace cpu::text;

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// The buffer's bytes as a NumPy array, which then owns them.
template <class T>
nb::object hand_over(cpu::Buffer<T>& buffer) {
  auto* owned = new cpu::Buffer<T>(std::move(buffer));
  const nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<cpu::Buffer<T>*>(p); });
  const size_t size = owned->size() * sizeof(T);
  return nb::cast(
      nb::ndarray<nb::numpy, uint8_t>(owned->room(!size) - owned->size(), {size}, owner));
}

template <class Read>
nb::tuple read_table(Read&& read) {
  Table table;
  {
    const nb::gil_scoped_release released;
    table = read();
  }
  nb::list columns;
  for (Column& c : table.columns) {
    columns.append(nb::make_tuple(bytes_of(c.name), hand_over(c.kinds), hand_over(c.values),
                                  hand_over(c.spans), hand_over(c.items)));
  }
  return nb::make_tuple(columns, hand_over(table.records), hand_over(table.widths),
                        hand_over(table.members), bytes_of(table.problem));
}

Field field_of(const nb::tuple& parts) {
  Field field{std::string(view(nb::cast<nb::bytes>(parts[0]))),
              Field::Type(nb::cast<int>(parts[1])),
              at<const void>(nb::cast<uintptr_t>(parts[2])),
              nb::cast<bool>(parts[3]),
              nb::cast<bool>(parts[4]),
              {}};
  for (nb::handle text : parts[5]) field.texts.emplace_back(view(nb::cast<nb::bytes>(text)));
  return field;
}

}  // namespace

void bind_text(nb::module_& module) {
  module.def("read_json", [](nb::bytes data, int layout, nb::bytes key, size_t columns,
                             size_t cells, int threads) {
    const std::string_view text = view(data), name = view(key);
    return read_table(
        [&] { return read_json(text, Layout(layout), name, {columns, cells}, threads); });
  });
  module.def("read_csv", [](nb::bytes data, size_t start, int separator, size_t width) {
    const std::string_view text = view(data);
    return read_table([&] { return read_csv(text, start, char(separator), width); });
  });
  module.def("read_words", [](nb::bytes data) {
    Words words = read_words(view(data));
    return nb::make_tuple(hand_over(words.spans), hand_over(words.numbers));
  });
  module.def("number_cells", [](nb::bytes data, uintptr_t kinds, uintptr_t values, uintptr_t spans,
                                int64_t rows, uintptr_t numbers) {
    const std::vector<int64_t> first_rows =
        number_cells(view(data), at<Kind>(kinds), at<int64_t>(values), at<Span>(spans), rows,
                     at<int64_t>(numbers));
    return nb::bytes(first_rows.data(), first_rows.size() * sizeof(int64_t));
  });
  module.def("excerpts", [](nb::bytes data, uintptr_t spans, int64_t count) {
    nb::list texts;
    for (int64_t i = 0; i < count; ++i) {
      const Span span = at<Span>(spans)[i];
      const std::string_view text = view(data).substr(span.start, span.end - span.start);
      PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), text.size(), nullptr);
      if (!decoded) throw nb::python_error();
      texts.append(nb::steal(decoded));
    }
    return texts;
  });
  module.def("read_masks", [](nb::bytes data, uintptr_t spans, int64_t rows, uintptr_t frames,
                              uintptr_t summaries, size_t most_runs, int threads) {
    const std::string_view text = view(data);
    Masks masks;
    {
      const nb::gil_scoped_release released;
      masks = read_masks(text, at<Span>(spans), rows, at<Frame>(frames), at<MaskSummary>(summaries),
                         most_runs, threads);
    }
    return nb::make_tuple(hand_over(masks.runs), masks.row, bytes_of(masks.problem));
  });
  module.def("write_masks", [](uintptr_t runs, uintptr_t offsets, uintptr_t frames, int64_t rows) {
    const cpu::Buffer<char> out =
        write_masks(at<uint32_t>(runs), at<int64_t>(offsets), at<Frame>(frames), rows);
    return nb::bytes(out.data(), out.size());
  });
  module.def("write_rows", [](nb::list parts, nb::bytes ending, int64_t rows) {
    std::vector<Field> fields;
    for (nb::handle each : parts) fields.push_back(field_of(nb::cast<nb::tuple>(each)));
    const std::string end(view(ending));
    cpu::Buffer<char> out;
    {
      const nb::gil_scoped_release released;
      out = write_rows(fields, end, rows);
    }
    return nb::bytes(out.data(), out.size());
  });
}

}  // namespace detpost
