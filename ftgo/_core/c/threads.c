/* Putting a thread to sleep, and looking at or signalling another thread's interpreter state. */
#define Py_BUILD_CORE_MODULE 1
#include "native.h"
#include <internal/pycore_ceval.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_pystate.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

/* A permit is a Word on which its one owner sleeps until any thread grants it. Unlike threading.Lock, a sleep
 * that a signal interrupts returns before the handlers run, so that they may sleep on the same permit. */
enum { WITHHELD, GRANTED, ASLEEP, LISTENING /* plus the descriptor of an eventfd */ };
#define PERMIT ((int *)FTGO_BITS(args[0]))

FUNCTION(grant, 1) {
    int old = __atomic_exchange_n(PERMIT, GRANTED, __ATOMIC_SEQ_CST);
    if (old == ASLEEP) syscall(SYS_futex, PERMIT, FUTEX_WAKE_PRIVATE, 1);
    if (old >= LISTENING) eventfd_write(old - LISTENING, 1);
    Py_RETURN_NONE;
}

FUNCTION(await_permit, 2) {
    i64 deadline = INTEGER(1);
    struct timespec end = {deadline / 1000000000, deadline % 1000000000};
    Py_BEGIN_ALLOW_THREADS
    if (__sync_bool_compare_and_swap(PERMIT, WITHHELD, ASLEEP))
        syscall(SYS_futex, PERMIT, FUTEX_WAIT_BITSET_PRIVATE, ASLEEP, deadline == INT64_MAX ? NULL : &end, NULL,
                FUTEX_BITSET_MATCH_ANY);
    __atomic_store_n(PERMIT, WITHHELD, __ATOMIC_SEQ_CST);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

FUNCTION(await_permit_or_events, 4) {
    i64 deadline = INTEGER(1), left = Py_MAX(deadline - ftgo_clock(), 0);
    struct pollfd watched[] = {{INTEGER(2), POLLIN}, {INTEGER(3), POLLIN}};
    eventfd_t rings;
    Py_BEGIN_ALLOW_THREADS
    if (__sync_bool_compare_and_swap(PERMIT, WITHHELD, LISTENING + watched[1].fd))
        ppoll(watched, 2, deadline == INT64_MAX ? NULL : &(struct timespec){left / 1000000000, left % 1000000000}, NULL);
    __atomic_store_n(PERMIT, WITHHELD, __ATOMIC_SEQ_CST);
    if (watched[1].revents) eventfd_read(watched[1].fd, &rings);
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(watched[0].revents & POLLIN);
}

#define THREAD ((PyThreadState *)(intptr_t)INTEGER(0) ?: PyThreadState_Get())

FUNCTION(thread_handles, 0) {
    /* The state of a thread that is ending will be freed without notice. */
    i64 state = PyThreadState_Get()->_status.finalizing ? 0 : ftgo_address(PyThreadState_Get());
#ifdef Py_GIL_DISABLED
    return Py_BuildValue("LL", state, (i64)_Py_ThreadId());
#else
    return Py_BuildValue("LL", state, (i64)0);
#endif
}

FUNCTION(is_attached, 1) {
    return PyBool_FromLong(__atomic_load_n(&THREAD->state, __ATOMIC_RELAXED) == _Py_THREAD_ATTACHED);
}

FUNCTION(has_chores, 1) {
    return PyBool_FromLong(_Py_eval_breaker_bit_is_set(THREAD, _PY_EVAL_EXPLICIT_MERGE_BIT | _PY_SIGNALS_PENDING_BIT));
}

FUNCTION(do_chores, 0) {
    PyThreadState *thread = PyThreadState_Get();
    _Py_unset_eval_breaker_bit(thread, _PY_GC_SCHEDULED_BIT); /* The next thread to allocate asks again. */
    if (!_Py_eval_breaker_bit_is_set(thread, _PY_EVAL_EVENTS_MASK)) Py_RETURN_NONE;
    return _Py_HandlePending(thread) ? NULL : Py_None;
}

static __attribute__((unused)) int drop(void *token) { return Py_DECREF(token), 0; }

FUNCTION(drop_on_thread, 2) {
    PyObject *token = PyObject_CallNoArgs(args[1]);
    if (!token) return NULL;
#ifdef Py_GIL_DISABLED
    token->ob_tid = (uintptr_t)INTEGER(0);
#else
    if (!Py_AddPendingCall(drop, token)) Py_RETURN_NONE;
#endif
    Py_DECREF(token);
    Py_RETURN_NONE;
}

FUNCTION(reserve_threads, 0) {
    enum { STATES = 130 }; /* Takes a millisecond, and leaves room for 256. */
    PyThreadState *states[STATES];
    int made = 0;
    while (made < STATES && (states[made] = PyThreadState_New(PyInterpreterState_Get()))) made++;
    while (made--) {
        PyThreadState_Clear(states[made]);
        PyThreadState_Delete(states[made]);
    }
    Py_RETURN_NONE;
}

FUNCTION(unlock_world, 0) {
    /* Another patch release may have moved the field. */
    if (Py_Version == PY_VERSION_HEX) PyInterpreterState_Get()->stoptheworld.mutex = (PyMutex){0};
    Py_RETURN_NONE;
}

FUNCTION(hide_from_tools, 1) {
    (args[0] == Py_True ? PyThreadState_EnterTracing : PyThreadState_LeaveTracing)(PyThreadState_Get());
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {ENTRY(grant), ENTRY(await_permit), ENTRY(thread_handles), ENTRY(is_attached),
                                  ENTRY(has_chores), ENTRY(do_chores), ENTRY(drop_on_thread),
                                  ENTRY(reserve_threads), ENTRY(await_permit_or_events), ENTRY(hide_from_tools),
                                  ENTRY(unlock_world), {NULL}};

int add_threads(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
