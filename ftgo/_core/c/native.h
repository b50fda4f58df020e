/* Shared by the files of the native module. */
#include "inline.h"

/* Defines a function of the module that takes exactly `count` positional arguments, as `args`. */
#define FUNCTION(name, count)                                                                    \
    static inline PyObject *name##_body(PyObject *const *args);                                  \
    static PyObject *name##_function(PyObject *module, PyObject *const *args, Py_ssize_t given) { \
        if (given != count) return PyErr_Format(PyExc_TypeError, #name " takes " #count " arguments"); \
        PyObject *result = name##_body(args);                                                    \
        if (PyErr_Occurred()) Py_CLEAR(result);                                                  \
        return result;                                                                           \
    }                                                                                            \
    static inline PyObject *name##_body(PyObject *const *args)
#define ENTRY(name) {#name, _PyCFunction_CAST(name##_function), METH_FASTCALL, NULL}
#define INTEGER(index) PyLong_AsLongLong(args[index])

PyObject *make_immortal(PyObject *object);
int add_calls(PyObject *module);
int add_watchers(PyObject *module);
int add_threads(PyObject *module);
