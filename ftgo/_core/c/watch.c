/* Notices when a goroutine comes to depend on its OS thread, and adds that to its M's word of ties. These hooks
 * only watch: each calls what it replaced, and returns what that returned. runtime/_ties.py has the policy. */
#include "native.h"

enum { ONE_RLOCK = 1 << 8 };

static FTGO_THREAD_LOCAL PyObject *ties;
static PyObject *judge;

/* Whatever a method's convention, it has at most four arguments, all passed in registers. */
typedef PyObject *(*Method)(void *, void *, void *, void *);

static void ask_judge(const char *event) {
    PyObject *bits = PyObject_CallFunction(judge, "s", event);
    if (!bits) PyErr_Clear(); /* At the recursion limit. Tying is always safe. */
    *FTGO_BITS(ties) |= bits ? PyLong_AsLongLong(bits) : 1;
    Py_XDECREF(bits);
}

#define WRAPPER(name, condition, action)                              \
    static Method real_##name;                                        \
    static PyObject *watch_##name(void *a, void *b, void *c, void *d) { \
        PyObject *result = real_##name(a, b, c, d);                   \
        if (ties && (condition)) action;                              \
        return result;                                                \
    }

WRAPPER(acquire, result == Py_True, *FTGO_BITS(ties) += ONE_RLOCK)
WRAPPER(enter, result == Py_True, *FTGO_BITS(ties) += ONE_RLOCK)
WRAPPER(release, result && *FTGO_BITS(ties) >= ONE_RLOCK, *FTGO_BITS(ties) -= ONE_RLOCK)
WRAPPER(exit, result && *FTGO_BITS(ties) >= ONE_RLOCK, *FTGO_BITS(ties) -= ONE_RLOCK)
WRAPPER(get_ident, result, ask_judge("get_ident"))

static int audit(const char *event, PyObject *args, void *unused) {
    if (ties && event[0] == 's' &&
        (!strcmp(event, "sqlite3.connect") || !strcmp(event, "sys.settrace") || !strcmp(event, "sys.setprofile")))
        ask_judge(event);
    return 0;
}

static void wrap(PyMethodDef *method, Method *real, Method wrapper) {
    *real = (Method)(void *)method->ml_meth;
    __atomic_store_n(&method->ml_meth, (PyCFunction)(void *)wrapper, __ATOMIC_SEQ_CST);
}

/* Condition.wait's _release_save and _acquire_restore cancel out within one call, and need no wrapper. */
FUNCTION(install_watchers, 3) {
    PyObject *none = NULL;
    if (!__atomic_compare_exchange_n(&judge, &none, Py_NewRef(args[0]), 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        Py_RETURN_NONE;
    for (PyMethodDef *method = ((PyTypeObject *)args[1])->tp_methods; method->ml_name; method++) {
        if (!strcmp(method->ml_name, "acquire")) wrap(method, &real_acquire, watch_acquire);
        if (!strcmp(method->ml_name, "__enter__")) wrap(method, &real_enter, watch_enter);
        if (!strcmp(method->ml_name, "release")) wrap(method, &real_release, watch_release);
        if (!strcmp(method->ml_name, "__exit__")) wrap(method, &real_exit, watch_exit);
    }
    for (PyMethodDef *method = PyModule_GetDef(args[2])->m_methods; method->ml_name; method++)
        if (!strcmp(method->ml_name, "get_ident")) wrap(method, &real_get_ident, watch_get_ident);
    return PySys_AddAuditHook(audit, NULL) ? NULL : Py_None;
}

FUNCTION(watch_thread, 1) {
    ties = args[0] == Py_None ? NULL : args[0];
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {ENTRY(install_watchers), ENTRY(watch_thread), {NULL}};

int add_watchers(PyObject *module) {
    return PyModule_AddIntMacro(module, ONE_RLOCK) || PyModule_AddFunctions(module, functions);
}
