/* What Python cannot say, and the core does on every switch. The compiled core inlines these functions
 * through inline.pxd; module.c wraps the same ones for the interpreted core. native.pyi documents them. */
#ifndef FTGO_INLINE_H
#define FTGO_INLINE_H

#include <Python.h>
#include <stdint.h>

#pragma push_macro("Py_BUILD_CORE")
#undef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif
#include <internal/pycore_context.h>
#pragma pop_macro("Py_BUILD_CORE")

typedef long long i64;

/* Atomic words */

typedef struct { PyObject_HEAD i64 bits; } FtgoWord;
typedef struct { FtgoWord word; char padding[128 - sizeof(FtgoWord)]; } FtgoLoneWord;

#define FTGO_BITS(word) (&((FtgoWord *)(word))->bits)
#define ftgo_load(word) __atomic_load_n(FTGO_BITS(word), __ATOMIC_SEQ_CST)
#define ftgo_store(word, value) __atomic_store_n(FTGO_BITS(word), value, __ATOMIC_SEQ_CST)
#define ftgo_publish(word, value) __atomic_store_n(FTGO_BITS(word), value, __ATOMIC_RELEASE)
#define ftgo_swap(word, value) __atomic_exchange_n(FTGO_BITS(word), value, __ATOMIC_SEQ_CST)
#define ftgo_add(word, value) __atomic_add_fetch(FTGO_BITS(word), value, __ATOMIC_SEQ_CST)
#define ftgo_fetch_or(word, mask) __atomic_fetch_or(FTGO_BITS(word), mask, __ATOMIC_SEQ_CST)
#define ftgo_compare_and_swap(word, old, new) __sync_bool_compare_and_swap(FTGO_BITS(word), old, new)

static inline void ftgo_relax(void) {
#if defined(__x86_64__)
    __asm__ volatile("pause" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#else
    __asm__ volatile("" ::: "memory");
#endif
}

static inline i64 ftgo_clock(void) {
    PyTime_t now;
    PyTime_MonotonicRaw(&now);
    return now;
}

/* Internal locks */

typedef struct { PyObject_HEAD PyMutex mutex; } FtgoLock;

static __attribute__((noinline, unused)) void ftgo_acquire_contended(PyMutex *mutex) {
    /* PyMutex yields to the OS at once, which takes far longer than any of the core's critical sections. */
    for (int pauses = 1; pauses <= 128; pauses *= 2) {
        for (int i = 0; i < pauses; i++) ftgo_relax();
        if (!__atomic_load_n(&mutex->_bits, __ATOMIC_RELAXED) &&
            __sync_bool_compare_and_swap(&mutex->_bits, 0, 1))
            return;
    }
    PyMutex_Lock(mutex);
}

static inline void ftgo_acquire(void *lock) {
    PyMutex *mutex = &((FtgoLock *)lock)->mutex;
    if (!__sync_bool_compare_and_swap(&mutex->_bits, 0, 1)) ftgo_acquire_contended(mutex);
}

#define ftgo_release(lock) PyMutex_Unlock(&((FtgoLock *)(lock))->mutex)
#define ftgo_holds_lock() 0 /* No Python code runs while the compiled core holds one. */

/* The current M */

static __attribute__((unused)) _Thread_local PyObject *ftgo_machine;
#define ftgo_current_machine() (ftgo_machine ? ftgo_machine : Py_None)
#define ftgo_set_current_machine(machine) ((void)(ftgo_machine = (machine)))

/* References */

#define ftgo_address(object) ((i64)(intptr_t)(object))
#define ftgo_at_address(address) ((PyObject *)(intptr_t)(address))
#define ftgo_peek(list, index) __atomic_load_n(&((PyListObject *)(list))->ob_item[index], __ATOMIC_RELAXED)

static inline PyObject *ftgo_exchange(PyObject *list, i64 index, PyObject *item) {
    PyObject *old = ftgo_peek(list, index);
    __atomic_store_n(&((PyListObject *)list)->ob_item[index], Py_NewRef(item), __ATOMIC_RELAXED);
    return old;
}

static inline void ftgo_disown(PyObject *object) {
#ifdef Py_GIL_DISABLED
    if (!_Py_IsOwnedByCurrentThread(object)) return;
    Py_ssize_t shared = __atomic_load_n(&object->ob_ref_shared, __ATOMIC_RELAXED);
    if (shared & ~_Py_REF_MAYBE_WEAKREF) return; /* It may be queued for a merge already, or deferred. */
    Py_ssize_t merged = _Py_REF_SHARED((Py_ssize_t)object->ob_ref_local, _Py_REF_MERGED);
    /* The caller's reference keeps the object alive from here to the last store. */
    if (!__sync_bool_compare_and_swap(&object->ob_ref_shared, shared, merged)) return;
    __atomic_store_n(&object->ob_ref_local, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&object->ob_tid, 0, __ATOMIC_RELAXED);
#endif
}

#define ftgo_has_finalizer(object) (Py_TYPE(object)->tp_finalize != NULL)

/* Frames */

static inline PyObject *ftgo_resume(PyObject *twin, PyObject *value, PyObject *if_suspended) {
    PyObject *result;
    if (PyIter_Send(twin, value, &result) == PYGEN_NEXT) Py_SETREF(result, Py_NewRef(if_suspended));
    return result;
}

static inline i64 ftgo_code_flags(PyObject *callable) {
    if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
    return PyFunction_Check(callable) ? ((PyCodeObject *)PyFunction_GET_CODE(callable))->co_flags : -1;
}

static inline PyObject *ftgo_caller_code(PyObject *skipped_folder, void *offset) {
    _PyInterpreterFrame *frame = PyThreadState_GetUnchecked()->current_frame;
    for (; (frame = _PyFrame_GetFirstComplete(frame)); frame = frame->previous) {
        PyCodeObject *code = _PyFrame_GetCode(frame);
        if (PyUnicode_Tailmatch(code->co_filename, skipped_folder, 0, PY_SSIZE_T_MAX, -1) != 1) {
            *FTGO_BITS(offset) = PyUnstable_InterpreterFrame_GetLasti(frame);
            return Py_NewRef(code);
        }
    }
    return Py_None;
}

/* The parts of the thread state that belong to a goroutine. The context comes first because it is often the
 * only one, and is then saved as itself rather than in a tuple. */

#define FTGO_THREAD_STATE(thread)                                                                   \
    {&thread->context, &thread->dict, &thread->threading_local_key, &thread->threading_local_sentinel, \
     &thread->async_gen_firstiter, &thread->async_gen_finalizer}
enum { FTGO_THREAD_FIELDS = 6 };

static inline PyObject *ftgo_take_thread_state(void) {
    PyThreadState *thread = PyThreadState_GetUnchecked();
    PyObject **fields[] = FTGO_THREAD_STATE(thread), *saved = thread->context ? thread->context : Py_None;
    int more = 0;
    for (int i = 1; i < FTGO_THREAD_FIELDS; i++) more |= *fields[i] != NULL;
    if (more) {
        if (!(saved = PyTuple_New(FTGO_THREAD_FIELDS))) return NULL;
        for (int i = 0; i < FTGO_THREAD_FIELDS; i++) {
            PyTuple_SET_ITEM(saved, i, *fields[i] ? *fields[i] : Py_None);
            *fields[i] = NULL;
        }
    }
    thread->context = NULL;
    thread->context_ver++;
    return saved;
}

static inline void ftgo_put_thread_state(PyObject *saved) {
    PyThreadState *thread = PyThreadState_GetUnchecked();
    PyObject **fields[] = FTGO_THREAD_STATE(thread);
    int whole = PyTuple_CheckExact(saved);
    for (int i = 0; i < FTGO_THREAD_FIELDS; i++) {
        PyObject *value = whole ? PyTuple_GET_ITEM(saved, i) : i ? Py_None : saved;
        Py_XSETREF(*fields[i], value == Py_None ? NULL : Py_NewRef(value));
    }
    thread->context_ver++;
}

static inline int ftgo_has_context(void) {
    PyContext *context = (PyContext *)PyThreadState_GetUnchecked()->context;
    return context && context->ctx_vars->h_count;
}

#endif
