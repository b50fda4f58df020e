/* The module itself, and Python entry points for inline.h. */
#include "native.h"

#define BASE_TYPE(name, layout)                                                            \
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ftgo._core.native." name, .tp_new = PyType_GenericNew, \
    .tp_basicsize = sizeof(layout), .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE

static PyTypeObject WordType = {BASE_TYPE("Word", FtgoWord)};
static PyTypeObject LoneWordType = {BASE_TYPE("LoneWord", FtgoLoneWord), .tp_base = &WordType};
static PyTypeObject FlagType = {BASE_TYPE("Flag", FtgoLoneWord), .tp_base = &LoneWordType};
static PyTypeObject LockType = {BASE_TYPE("Lock", FtgoLock)};

static _Thread_local int locks_held;
static PyLongObject *attention;

PyObject *make_immortal(PyObject *object) {
    if (PyObject_GC_IsTracked(object)) PyObject_GC_UnTrack(object);
#ifdef Py_GIL_DISABLED
    object->ob_tid = 0;
    object->ob_ref_local = _Py_IMMORTAL_REFCNT_LOCAL;
    object->ob_ref_shared = 0;
#if PY_VERSION_HEX >= 0x030E0000
    object->ob_gc_bits |= _PyGC_BITS_DEFERRED; /* Only such objects get specialised look-ups. */
#endif
#elif PY_VERSION_HEX >= 0x030E0000
    object->ob_refcnt = _Py_IMMORTAL_INITIAL_REFCNT;
#else
    object->ob_refcnt = _Py_IMMORTAL_REFCNT;
#endif
    return object;
}

#define NUMBER(name, count, ...) FUNCTION(name, count) { return PyLong_FromLongLong(ftgo_##name(__VA_ARGS__)); }
#define TRUTH(name, count, ...) FUNCTION(name, count) { return PyBool_FromLong(ftgo_##name(__VA_ARGS__)); }
#define OBJECT(name, count, ...) FUNCTION(name, count) { return ftgo_##name(__VA_ARGS__); }
#define ACTION(name, count, ...) FUNCTION(name, count) { ftgo_##name(__VA_ARGS__); Py_RETURN_NONE; }

NUMBER(load, 1, args[0])
ACTION(store, 2, args[0], INTEGER(1))
ACTION(publish, 2, args[0], INTEGER(1))
NUMBER(swap, 2, args[0], INTEGER(1))
NUMBER(add, 2, args[0], INTEGER(1))
NUMBER(fetch_or, 2, args[0], INTEGER(1))
TRUTH(compare_and_swap, 3, args[0], INTEGER(1), INTEGER(2))
ACTION(relax, 0)
NUMBER(clock, 0)
OBJECT(current_machine, 0)
ACTION(set_current_machine, 1, args[0])
NUMBER(address, 1, args[0])
OBJECT(at_address, 1, INTEGER(0))
OBJECT(peek, 2, args[0], INTEGER(1))
ACTION(poke, 3, args[0], INTEGER(1), args[2])
ACTION(prefetch, 2, args[0], INTEGER(1))
ACTION(prefetch_at, 1, INTEGER(0))
ACTION(copy_slot, 4, args[0], INTEGER(1), args[2], INTEGER(3))
OBJECT(exchange, 3, args[0], INTEGER(1), args[2])
ACTION(disown, 1, args[0])
TRUTH(has_finalizer, 1, args[0])
OBJECT(shard_get, 4, INTEGER(0), INTEGER(1), args[2], args[3])
OBJECT(special_method, 2, args[0], args[1])
ACTION(pin, 1, args[0])
OBJECT(call_with, 3, args[0], args[1], args[2])
OBJECT(resume, 3, args[0], args[1], args[2])
NUMBER(code_flags, 1, args[0])
OBJECT(caller_code, 2, args[0], args[1])
OBJECT(take_thread_state, 0)
ACTION(put_thread_state, 1, args[0])
TRUTH(has_context, 0)
FUNCTION(acquire, 1) { ftgo_acquire(args[0]); locks_held++; Py_RETURN_NONE; }
FUNCTION(release, 1) { locks_held--; ftgo_release(args[0]); Py_RETURN_NONE; }
FUNCTION(holds_lock, 0) { return PyBool_FromLong(locks_held); }
FUNCTION(reset_lock, 1) { ftgo_release(args[0]); Py_RETURN_NONE; }
FUNCTION(borrow, 2) { return PyObject_GetItem(args[0], args[1]); }
FUNCTION(immortal, 1) { return make_immortal(args[0]); }

FUNCTION(set_attention, 1) {
    uintptr_t tag = ((PyLongObject *)args[0])->long_value.lv_tag; /* The sign and length of False or True. */
    if (attention->long_value.lv_tag != tag) __atomic_store_n(&attention->long_value.lv_tag, tag, __ATOMIC_SEQ_CST);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    ENTRY(load), ENTRY(store), ENTRY(publish), ENTRY(swap), ENTRY(add), ENTRY(fetch_or),
    ENTRY(compare_and_swap), ENTRY(relax), ENTRY(clock), ENTRY(current_machine), ENTRY(set_current_machine),
    ENTRY(address), ENTRY(at_address), ENTRY(peek), ENTRY(exchange), ENTRY(disown), ENTRY(has_finalizer),
    ENTRY(resume), ENTRY(code_flags), ENTRY(caller_code), ENTRY(take_thread_state), ENTRY(put_thread_state),
    ENTRY(has_context), ENTRY(acquire), ENTRY(release), ENTRY(holds_lock), ENTRY(reset_lock), ENTRY(immortal),
    ENTRY(pin), ENTRY(shard_get), ENTRY(special_method), ENTRY(call_with), ENTRY(poke), ENTRY(prefetch),
    ENTRY(set_attention), ENTRY(copy_slot), ENTRY(prefetch_at), ENTRY(borrow), {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ftgo._core.native", NULL, -1, functions};

PyMODINIT_FUNC PyInit_native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (!(attention = (PyLongObject *)PyLong_FromLong(0x2F7A6C15 /* any one digit */)) ||
        PyModule_Add(module, "ATTENTION", make_immortal((PyObject *)attention)) ||
        PyModule_AddType(module, &WordType) || PyModule_AddType(module, &LoneWordType) ||
        PyModule_AddType(module, &FlagType) || PyModule_AddType(module, &LockType) || add_calls(module) ||
        add_threads(module) || add_watchers(module))
        Py_CLEAR(module);
    return module;
}
