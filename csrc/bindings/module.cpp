#include "bindings/bindings.h"

namespace detpost {

void bind_device(nb::module_& module);
void bind_match(nb::module_& module);
void bind_text(nb::module_& module);
void bind_pose_errors(nb::module_& module);
void bind_correspond(nb::module_& module);
void bind_hough(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_files(nb::module_& module);
void bind_masks(nb::module_& module);
void bind_iou(nb::module_& module);
void bind_rescore(nb::module_& module);

static void raise(const char* name, const std::exception& error) {
  PyErr_SetString(nb::module_::import_("detpost.base.errors").attr(name).ptr(), error.what());
}

static void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const WorkspaceTooSmall& error) {
    const nb::object type = nb::module_::import_("detpost.backend.workspace").attr("TooSmall");
    PyErr_SetObject(type.ptr(), nb::int_(error.bytes).ptr());
  } catch (const DeviceMemoryError& error) {
    raise("DeviceMemoryError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  }
}

}  // namespace detpost

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // a daemon thread's workspace outlives the interpreter
  nanobind::register_exception_translator(detpost::translate);
  detpost::bind_device(module);
  nanobind::module_ match = module.def_submodule("match");
  detpost::bind_match(match);
  nanobind::module_ text = module.def_submodule("text");
  detpost::bind_text(text);
  detpost::bind_hough(module);
  nanobind::module_ correspond = module.def_submodule("correspond");
  detpost::bind_correspond(correspond);
  detpost::bind_engine(module);
  detpost::bind_plan(module);
  detpost::bind_files(module);
  detpost::bind_masks(module);
  detpost::bind_iou(module);
  detpost::bind_rescore(module);
  nanobind::module_ pose_errors = module.def_submodule("pose_errors");
  detpost::bind_pose_errors(pose_errors);
}
