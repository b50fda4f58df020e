/* What Python cannot say, and the core does on every switch. The compiled core inlines these functions
 * through inline.pxd; module.c wraps the same ones for the interpreted core. native.pyi documents them. */
#ifndef FTGO_INLINE_H
#define FTGO_INLINE_H

#include <Python.h>
#include <sched.h>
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
#include <internal/pycore_gc.h>
#include <internal/pycore_tstate.h>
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

/* Internal locks. They are held for tens of nanoseconds, so a waiter polls, and a release is a plain store.
 * PyMutex was rejected: its release is a second locked instruction, a tenth of the time of a send. */

typedef struct { PyObject_HEAD char held; } FtgoLock;

#define ftgo_try_acquire(lock) (!__atomic_exchange_n(&((FtgoLock *)(lock))->held, 1, __ATOMIC_SEQ_CST))

static __attribute__((noinline, unused)) void ftgo_acquire_contended(FtgoLock *lock) {
    for (int round = 0;; round += round < 24) {
        if (round < 8) {
            for (int pause = 0; pause < 1 << round; pause++) ftgo_relax();
        } else if (Py_IsFinalizing() && round == 24) {
            return; /* The holder will never run again. */
        } else { /* The holder has lost its core, or the collector has stopped it and waits for this thread too. */
            Py_BEGIN_ALLOW_THREADS
            if (round < 16) sched_yield();
            else nanosleep(&(struct timespec){0, 4000L << (round - 16)}, NULL);
            Py_END_ALLOW_THREADS
        }
        if (!__atomic_load_n(&lock->held, __ATOMIC_RELAXED) && ftgo_try_acquire(lock)) return;
    }
}

static inline void ftgo_acquire(void *lock) {
    if (!ftgo_try_acquire(lock)) ftgo_acquire_contended(lock);
}

#define ftgo_release(lock) __atomic_store_n(&((FtgoLock *)(lock))->held, 0, __ATOMIC_RELEASE)
#define ftgo_holds_lock() 0 /* No Python code runs while the compiled core holds one. */

/* The current M */

#ifdef __GLIBC__ /* It keeps some static thread-local space for libraries, which saves a call. */
#define FTGO_THREAD_LOCAL __attribute__((unused, tls_model("initial-exec"))) _Thread_local
#else
#define FTGO_THREAD_LOCAL __attribute__((unused)) _Thread_local
#endif

static FTGO_THREAD_LOCAL PyObject *ftgo_machine;
#define ftgo_current_machine() (ftgo_machine ? ftgo_machine : Py_None)
#define ftgo_set_current_machine(machine) ((void)(ftgo_machine = (machine)))

/* References */

#ifdef Py_GIL_DISABLED
/* CPython's own test is an atomic load, which the compiler has to repeat. A stale "mortal" is harmless. */
#define ftgo_is_mortal(object) \
    (!(__builtin_constant_p((PyObject *)(object) == Py_None) && (PyObject *)(object) == Py_None) && \
     ((PyObject *)(object))->ob_ref_local != _Py_IMMORTAL_REFCNT_LOCAL)
#else
#define ftgo_is_mortal(object) 1
#endif
#define FTGO_INCREF(object) do { if (ftgo_is_mortal(object)) Py_INCREF(object); } while (0)
#define FTGO_DECREF(object) do { if (ftgo_is_mortal(object)) Py_DECREF(object); } while (0)
#define FTGO_XINCREF(object) do { if (object) FTGO_INCREF(object); } while (0)
#define FTGO_XDECREF(object) do { if (object) FTGO_DECREF(object); } while (0)

#define ftgo_address(object) ((i64)(intptr_t)(object))
#define ftgo_at_address(address) ((PyObject *)(intptr_t)(address))
#define ftgo_peek(list, index) __atomic_load_n(&((PyListObject *)(list))->ob_item[index], __ATOMIC_RELAXED)

#define ftgo_borrow(tuple, index) PyTuple_GET_ITEM(tuple, index)
#define ftgo_copy_slot(to, index, from, source) ftgo_poke(to, index, ftgo_peek(from, source))
#define ftgo_poke(list, index, item) \
    __atomic_store_n(&((PyListObject *)(list))->ob_item[index], (PyObject *)(item), __ATOMIC_RELAXED)

static inline void ftgo_prefetch(PyObject *list, i64 index) {
    PyObject *object = ftgo_peek(list, index);
    for (int offset = 0; offset <= 128; offset += 64) __builtin_prefetch((char *)object + offset, 1);
}

#define ftgo_prefetch_at(address) __builtin_prefetch((void *)(intptr_t)(address))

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

static inline PyObject *ftgo_shard_get(i64 shards, i64 index, PyObject *key, PyObject *fallback) {
    PyObject *value;
    if (!shards) return PyErr_Format(PyExc_TypeError, "the object was not initialised");
    return PyDict_GetItemRef(PyTuple_GET_ITEM(ftgo_at_address(shards), index), key, &value) ? value : Py_NewRef(fallback);
}

static inline PyObject *ftgo_special_method(PyObject *object, PyObject *name) {
    PyObject *method = _PyType_LookupRef(Py_TYPE(object), name);
    if (!method) Py_RETURN_NONE;
    descrgetfunc bind = Py_TYPE(method)->tp_descr_get;
    if (bind) Py_SETREF(method, bind(method, object, (PyObject *)Py_TYPE(object)));
    return method;
}

static inline void ftgo_pin(PyObject *object) {
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    if (!(object->ob_gc_bits & _PyGC_BITS_DEFERRED) || _Py_IsImmortal(object)) return;
    /* The owner may overwrite the mark. The object is then counted again, inexactly, but can still never die. */
    __atomic_add_fetch(&object->ob_ref_shared, (Py_ssize_t)1 << 48, __ATOMIC_SEQ_CST);
    __atomic_store_n(&object->ob_ref_local, _Py_IMMORTAL_REFCNT_LOCAL, __ATOMIC_SEQ_CST);
#endif
}

/* Frames */

static inline PyObject *ftgo_call_with(PyObject *function, PyObject *first, PyObject *rest) {
    PyObject *vector[8] = {first};
    Py_ssize_t count = PyTuple_GET_SIZE(rest);
    if (count >= 8) {
        PyObject *result = PyMethod_New(function, first);
        if (result) Py_SETREF(result, PyObject_Call(result, rest, NULL));
        return result;
    }
    for (Py_ssize_t i = 0; i < count; i++) vector[i + 1] = PyTuple_GET_ITEM(rest, i);
    return PyObject_Vectorcall(function, vector, count + 1, NULL);
}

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
            *FTGO_BITS(offset) = _PyInterpreterFrame_LASTI(frame) * sizeof(_Py_CODEUNIT);
            return Py_NewRef(code);
        }
    }
    return Py_None;
}

/* The parts of the thread state that belong to a goroutine. The context comes first because it is often the
 * only one, and is then saved as itself rather than in a tuple. */

#define FTGO_THREAD_STATE(thread)                                                                   \
    {&thread->context, &thread->dict, &thread->threading_local_key, &thread->threading_local_sentinel, \
     &thread->async_gen_firstiter, &thread->async_gen_finalizer, ftgo_running_loop(thread)}
enum { FTGO_THREAD_FIELDS = 7 };

static inline PyObject **ftgo_running_loop(PyThreadState *thread) {
    /* This field, unlike the others, moves between patch releases. Leaving it matters only to code that sets it by
     * hand: a loop's callbacks run under a C function, so their waits are bound, and the loop clears it. */
    static PyObject *absent;
    return Py_Version == PY_VERSION_HEX ? &((_PyThreadStateImpl *)thread)->asyncio_running_loop : &absent;
}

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
    uintptr_t present = saved != Py_None;
    for (int i = 0; i < FTGO_THREAD_FIELDS; i++) present |= (uintptr_t)*fields[i];
    if (!present) return;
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
