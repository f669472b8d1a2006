// The parts of the module, each of which is defined in a file of its own.
#pragma once

#include "argument.h"

namespace binding {

class Table;
class Group;

void BindSorts(py::module_& module);
void BindRows(py::module_& module);
py::class_<Table> BindTable(py::module_& module);
py::class_<Group> BindGroup(py::module_& module);
void BindUpdates(py::class_<Group>& group);
void BindFiles(py::module_& module, py::class_<Table>& table);
void BindServing(py::module_& module, py::class_<Table>& table);
void BindPublishing(py::module_& module);

}  // namespace binding
