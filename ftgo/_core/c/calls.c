/* Calls that may wait. They are in C because they pass an argument vector on without a frame of their own.
 *
 * A Primitive wraps the first phase of a waiting call, which returns the result, or the waiter that it has
 * queued, or a Detour. Called in the ordinary way it finishes the wait on the spot. Called by a twin, through
 * a Caller, it returns PARK instead, and the twin yields.
 *
 * A Caller also returns PARK when its target has a twin; `~PARK` is then the twin's generator, and None
 * otherwise. The generator runs the twin's code as a frame of the user's own function, so closures, defaults
 * and argument errors need no copying. */
#define Py_BUILD_CORE_MODULE 1
#include "native.h"
#include <internal/pycore_ceval.h>
#include <internal/pycore_frame.h>
#include <stddef.h>

/* How hard to look for a twin. _tracer/twins.py gives the meaning of the first three. */
enum { MODE_CALL, MODE_PROBE, MODE_ENTRY, MODE_RESOLVED, MODES };

typedef struct {
    PyObject_HEAD vectorcallfunc call, call_start;
    PyCFunctionFastWithKeywords direct; /* The C function of `start`, if that is a compiled method. */
    PyObject *start, *dict;
} Primitive;
typedef struct { PyObject_HEAD vectorcallfunc call; int mode; } Caller;

static PyTypeObject PrimitiveType, CallerType;
static PyTypeObject DetourType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ftgo._core.native.Detour"};
static PyObject *park, *spread, *target_first[MODES];
static PyObject *goroutine_type, *waiter_type, *wait_bound, *resolve, *monitoring;
static Py_ssize_t verdict_slot;
static FTGO_THREAD_LOCAL PyObject *callee;

static PyObject *verdict_of(PyObject *code) {
    void *verdict = NULL;
    PyUnstable_Code_GetExtra(code, verdict_slot, &verdict);
    return verdict;
}

static PyObject *start_twin(PyObject *function, PyObject *code, PyCodeObject *twin, PyObject *const *args,
                            Py_ssize_t count, PyObject *names) {
    PyThreadState *thread = PyThreadState_GetUnchecked();
    /* 3.14 does not check the limit when it resumes a generator, so the plain call raises RecursionError. */
    if (thread->py_recursion_remaining <= 0) return PyObject_Vectorcall(function, args, count, names);
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    PyGenObject *generator = PyObject_GC_NewVar(PyGenObject, &PyGen_Type, _PyFrame_NumSlotsForCodeObject(twin));
    if (!generator) return NULL;
#if PY_VERSION_HEX >= 0x030E0000
    _PyStackRef few[16], *references = total <= 16 ? few : PyMem_New(_PyStackRef, total);
    if (!references) return PyObject_GC_Del(generator), PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < total; i++) references[i] = PyStackRef_FromPyObjectNew(args[i]);
    _PyInterpreterFrame *frame = &generator->gi_iframe, *bound = _PyEvalFramePushAndInit(
        thread, PyStackRef_FromPyObjectNew(function), NULL, references, count, names, NULL);
    if (references != few) PyMem_Free(references);
#else
    for (Py_ssize_t i = 0; i < total; i++) Py_INCREF(args[i]);
    _PyInterpreterFrame *frame = (_PyInterpreterFrame *)generator->gi_iframe, *bound = _PyEvalFramePushAndInit(
        thread, (PyFunctionObject *)Py_NewRef(function), NULL, args, count, names);
#endif
    if (!bound || (PyObject *)_PyFrame_GetCode(bound) != code) { /* The latter: __code__ was just assigned. */
        PyObject_GC_Del(generator);
        if (!bound) return NULL;
        _PyEval_FrameClearAndPop(thread, bound);
        return PyObject_Vectorcall(function, args, count, names);
    }
    _PyFrame_Copy(bound, frame);
    _PyThreadState_PopFrame(thread, bound);
#if PY_VERSION_HEX >= 0x030E0000
    PyStackRef_CLOSE(frame->f_executable);
    frame->f_executable = PyStackRef_FromPyObjectNew(twin);
#ifdef Py_GIL_DISABLED
    frame->tlbc_index = 0;
#endif
#else
    Py_SETREF(frame->f_executable, Py_NewRef(twin));
#endif
    frame->instr_ptr = _PyCode_CODE(twin);
    frame->owner = FRAME_OWNED_BY_GENERATOR;
    generator->gi_frame_state = FRAME_CREATED;
    generator->gi_weakreflist = generator->gi_origin_or_finalizer = NULL;
    generator->gi_exc_state = (_PyErr_StackItem){NULL, NULL};
    generator->gi_name = Py_NewRef(twin->co_name);
    generator->gi_qualname = Py_NewRef(twin->co_qualname);
    PyObject_GC_Track(generator);
    Py_XSETREF(callee, (PyObject *)generator);
    return park;
}

static inline PyObject *finish_primitive(PyObject *result, int lightly) {
    if (!result) return NULL;
    PyObject *type = (PyObject *)Py_TYPE(result);
    if (type == goroutine_type && lightly) return park;
    if (type == goroutine_type || type == waiter_type) return PyObject_CallOneArg(wait_bound, result);
    if (type == (PyObject *)&DetourType) {
        PyObject **call = &PyTuple_GET_ITEM(result, 0);
        Py_ssize_t size = PyTuple_GET_SIZE(result);
        Py_SETREF(result, lightly ? PyObject_Vectorcall(target_first[MODE_ENTRY], call, size, NULL)
                                  : PyObject_Vectorcall(call[0], call + 1, size - 1, NULL));
    }
    return result;
}

static inline PyObject *run_primitive(Primitive *self, PyObject *const *args, size_t count, PyObject *names,
                                      int lightly) {
    PyMethodDescrObject *method = (PyMethodDescrObject *)self->start;
    Py_ssize_t given = PyVectorcall_NARGS(count);
    return finish_primitive(self->direct && given && PyObject_TypeCheck(args[0], PyDescr_TYPE(method))
                                ? self->direct(args[0], args + 1, given - 1, names)
                                : self->call_start(self->start, args, count, names), lightly);
}

static PyObject *call_unpacked(int mode, PyObject *target, PyObject *args, PyObject *keywords) {
    if (keywords == Py_None) keywords = NULL;
    if (mode == MODE_CALL && Py_IS_TYPE(target, &PrimitiveType)) /* select(*cases) keeps its tuple. */
        return finish_primitive(PyObject_Call(((Primitive *)target)->start, args, keywords), 1);
    PyObject *bound = PyMethod_New(target_first[mode], target);
    if (bound) Py_SETREF(bound, PyObject_Call(bound, args, keywords));
    return bound;
}

/* Whether a debugger or profiler is on. They would take each resumption of a twin for a call. */
static int is_observed(PyThreadState *thread) {
    static uintptr_t known; /* A version of the monitoring settings, and in bit 0 the answer for it. */
    uintptr_t version = __atomic_load_n(&thread->eval_breaker, __ATOMIC_RELAXED) & ~(uintptr_t)_PY_EVAL_EVENTS_MASK;
    if (!version) return 0;
    /* bdb traces with a method; coverage.py, which twins do not mislead, with an object of its own. */
    if (thread->c_profilefunc || (thread->c_traceobj && PyMethod_Check(thread->c_traceobj))) return 1;
    uintptr_t answer = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if ((answer & ~(uintptr_t)1) == version) return answer & 1;
    answer = version;
    for (int tool = 0; tool <= 2; tool += 2) { /* DEBUGGER_ID and PROFILER_ID */
        PyObject *events = PyObject_CallMethod(monitoring, "get_events", "i", tool);
        if (!events) return PyErr_Clear(), 1;
        answer |= PyObject_IsTrue(events);
        Py_DECREF(events);
    }
    __atomic_store_n(&known, answer, __ATOMIC_RELAXED);
    return answer & 1;
}

static PyObject *dispatch(int mode, PyObject *target, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    if (target != spread && is_observed(PyThreadState_GetUnchecked()))
        return PyObject_Vectorcall(target, args, count, names);
    int unresolved = mode == MODE_PROBE;
    if (Py_IS_TYPE(target, &PrimitiveType)) {
        if (!unresolved && resolve) return run_primitive((Primitive *)target, args, count, names, 1);
    } else if (PyFunction_Check(target)) {
        PyObject *code = PyFunction_GET_CODE(target), *verdict = verdict_of(code);
        /* Under a custom frame evaluator, a twin's caller would take StopIteration for its return. */
        if (!unresolved && verdict && PyCode_Check(verdict) &&
            _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) == _PyEval_EvalFrameDefault)
            return start_twin(target, code, (PyCodeObject *)verdict, args, count, names);
        unresolved |= !verdict || verdict == Py_True || (verdict == Py_False && mode == MODE_ENTRY);
    } else if (target == spread) { /* f(*a, **k) arrives as (a, f) or (a, k, f). */
        PyObject *function = args[count - 1];
        if (!Py_TYPE(args[0])->tp_iter && !PySequence_Check(args[0]))
            return PyErr_Format(PyExc_TypeError, "%U argument after * must be an iterable, not %.200s",
                                _PyObject_FunctionStr(function), Py_TYPE(args[0])->tp_name);
        PyObject *result = PySequence_Tuple(args[0]);
        if (result) Py_SETREF(result, call_unpacked(mode, function, result, count == 3 ? args[1] : NULL));
        return result;
    } else if (PyMethod_Check(target) && total < 16) {
        PyObject *vector[16] = {PyMethod_GET_SELF(target)};
        for (Py_ssize_t i = 0; i < total; i++) vector[i + 1] = args[i];
        return dispatch(mode, PyMethod_GET_FUNCTION(target), vector, count + 1, names);
    } else {
        unresolved |= PyMethod_Check(target) ||
                      (PyType_HasFeature(Py_TYPE(target), Py_TPFLAGS_HEAPTYPE) && !PyType_Check(target));
    }
    if (!unresolved || mode == MODE_RESOLVED || !resolve) return PyObject_Vectorcall(target, args, count, names);

    PyObject *head = Py_BuildValue("iO", mode, target), *call = NULL;
    PyObject *bound = head ? PyMethod_New(resolve, head) : NULL;
    if (bound) call = PyObject_Vectorcall(bound, args, count, names);
    Py_XDECREF(head);
    Py_XDECREF(bound);
    if (!call && PyErr_ExceptionMatches(PyExc_RecursionError)) { /* The tracer had no room; the call may. */
        PyErr_Clear();
        return dispatch(MODE_RESOLVED, target, args, count, names);
    }
    if (call)
        Py_SETREF(call, call_unpacked(MODE_RESOLVED, PyTuple_GET_ITEM(call, 0), PyTuple_GET_ITEM(call, 1),
                                      PyTuple_GET_ITEM(call, 2)));
    return call;
}

/* A twin swaps a Caller into the target's place on its stack, which leaves the target after all the values. */
static PyObject *call_last(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count) - 1;
    PyObject *target = args[count + (names ? PyTuple_GET_SIZE(names) : 0)];
    if (Py_IS_TYPE(target, &PrimitiveType) && ((Caller *)self)->mode == MODE_CALL)
        return run_primitive((Primitive *)target, args, count, names, 1);
    return dispatch(((Caller *)self)->mode, target, args, count, names);
}

static PyObject *call_first(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names) {
    return dispatch(((Caller *)self)->mode, args[0], args + 1, PyVectorcall_NARGS(flagged_count) - 1, names);
}

static PyObject *new_caller(vectorcallfunc call, int mode) {
    Caller *caller = PyObject_New(Caller, &CallerType);
    if (!caller) return NULL;
    caller->call = call;
    caller->mode = mode;
    return make_immortal((PyObject *)caller);
}

static PyObject *call_primitive(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names) {
    return run_primitive((Primitive *)self, args, flagged_count, names, 0);
}

static PyObject *new_primitive(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *start;
    if (!PyArg_ParseTuple(args, "O", &start)) return NULL;
    Primitive *primitive = (Primitive *)type->tp_alloc(type, 0);
    if (!primitive) return NULL;
    primitive->call = call_primitive;
    primitive->call_start = PyVectorcall_Function(start) ?: PyObject_Vectorcall;
    primitive->start = Py_NewRef(start);
    PyMethodDef *method = Py_IS_TYPE(start, &PyMethodDescr_Type) ? ((PyMethodDescrObject *)start)->d_method : NULL;
    if (method && method->ml_flags == (METH_FASTCALL | METH_KEYWORDS)) primitive->direct = (void *)method->ml_meth;
    return make_immortal((PyObject *)primitive);
}

static PyObject *bind_primitive(PyObject *self, PyObject *instance, PyObject *type) {
    return instance ? PyMethod_New(self, instance) : self;
}

static PyObject *take_callee(PyObject *self) {
    PyObject *generator = callee ? callee : Py_None;
    callee = NULL;
    return generator;
}

#define CALLABLE_TYPE(name, more_flags)                                                                  \
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ftgo._core.native." #name, .tp_basicsize = sizeof(name),   \
    .tp_call = PyVectorcall_Call, .tp_vectorcall_offset = offsetof(name, call),                          \
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | more_flags

static PyTypeObject CallerType = {CALLABLE_TYPE(Caller, 0)};
static PyTypeObject PrimitiveType = {
    CALLABLE_TYPE(Primitive, Py_TPFLAGS_METHOD_DESCRIPTOR), .tp_new = new_primitive, .tp_descr_get = bind_primitive,
    .tp_dictoffset = offsetof(Primitive, dict),
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, NULL}, {NULL}}};
static PyTypeObject MarkerType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ftgo._core.native.Marker",
                                  .tp_as_number = &(PyNumberMethods){.nb_invert = take_callee}};

FUNCTION(set_bound_driver, 3) {
    goroutine_type = Py_NewRef(args[0]), waiter_type = Py_NewRef(args[1]), wait_bound = Py_NewRef(args[2]);
    Py_RETURN_NONE;
}

FUNCTION(has_observer, 0) { return PyBool_FromLong(is_observed(PyThreadState_Get())); }

FUNCTION(set_resolver, 1) { resolve = Py_NewRef(args[0]); Py_RETURN_NONE; }

FUNCTION(get_verdict, 2) {
    PyObject *verdict = verdict_of(args[0]);
    return Py_NewRef(verdict ? verdict : args[1]);
}

FUNCTION(set_verdict, 2) {
    return PyUnstable_Code_SetExtra(args[0], verdict_slot, Py_NewRef(args[1])) ? NULL : Py_None;
}

FUNCTION(set_constant, 3) {
    __atomic_store_n(&PyTuple_GET_ITEM(((PyCodeObject *)args[0])->co_consts, INTEGER(1)), args[2], __ATOMIC_RELEASE);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {ENTRY(set_bound_driver), ENTRY(set_resolver), ENTRY(get_verdict),
                                  ENTRY(set_verdict), ENTRY(set_constant), ENTRY(has_observer), {NULL}};

static PyObject *new_marker(void) {
    PyObject *marker = PyObject_New(PyObject, &MarkerType);
    return marker ? make_immortal(marker) : NULL;
}

int add_calls(PyObject *module) {
    if ((verdict_slot = PyUnstable_Eval_RequestCodeExtraIndex((freefunc)Py_DecRef)) < 0) {
        PyErr_SetString(PyExc_ImportError, "other extensions have taken every extra slot of code objects");
        return -1;
    }
    monitoring = Py_XNewRef(PySys_GetObject("monitoring"));
    DetourType.tp_base = &PyTuple_Type;
    if (PyType_Ready(&CallerType) || PyType_Ready(&MarkerType) || PyModule_AddType(module, &PrimitiveType) ||
        PyModule_AddType(module, &DetourType))
        return -1;
    for (int mode = 0; mode < MODES; mode++)
        if (!(target_first[mode] = new_caller(call_first, mode))) return -1;
    return PyModule_Add(module, "PARK", park = new_marker()) || PyModule_Add(module, "SPREAD", spread = new_marker()) ||
           PyModule_Add(module, "call_site", new_caller(call_last, MODE_CALL)) ||
           PyModule_Add(module, "probe_site", new_caller(call_last, MODE_PROBE)) ||
           PyModule_Add(module, "call_entry", target_first[MODE_ENTRY]) || PyModule_AddIntMacro(module, MODE_PROBE) ||
           PyModule_AddIntMacro(module, MODE_ENTRY) || PyModule_AddFunctions(module, functions);
}
