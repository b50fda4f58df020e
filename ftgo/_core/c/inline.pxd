# The functions of the native module that the compiled core inlines. native.pyi documents them.
# Those that return an immortal object need no new reference to it.

cdef extern from "inline.h":
    ctypedef class ftgo._core.native.Word [object FtgoWord, check_size ignore]:
        pass
    ctypedef class ftgo._core.native.LoneWord(Word) [object FtgoLoneWord, check_size ignore]:
        pass
    ctypedef class ftgo._core.native.Lock [object FtgoLock, check_size ignore]:
        pass

    long long load "ftgo_load"(Word)
    void store "ftgo_store"(Word, long long)
    void publish "ftgo_publish"(Word, long long)
    long long swap "ftgo_swap"(Word, long long)
    long long add "ftgo_add"(Word, long long)
    long long fetch_or "ftgo_fetch_or"(Word, long long)
    bint compare_and_swap "ftgo_compare_and_swap"(Word, long long, long long)
    void relax "ftgo_relax"()
    long long clock "ftgo_clock"()

    void acquire "ftgo_acquire"(Lock)
    void release "ftgo_release"(Lock)
    bint holds_lock "ftgo_holds_lock"()

    object current_machine "ftgo_current_machine"()
    void set_current_machine "ftgo_set_current_machine"(object)

    long long address "ftgo_address"(object)
    object at_address "ftgo_at_address"(long long)
    object peek "ftgo_peek"(list, long long)
    void *borrow "ftgo_borrow"(tuple, long long)
    void poke "ftgo_poke"(list, long long, object)
    void prefetch "ftgo_prefetch"(list, long long)
    void prefetch_at "ftgo_prefetch_at"(long long)
    void copy_slot "ftgo_copy_slot"(list, long long, list, long long)
    object exchange "ftgo_exchange"(list, long long, object)
    void disown "ftgo_disown"(object)
    bint has_finalizer "ftgo_has_finalizer"(object)
    object shard_get "ftgo_shard_get"(long long, long long, object, object)
    object special_method "ftgo_special_method"(object, object)
    void pin "ftgo_pin"(object)

    object call_with "ftgo_call_with"(object, object, object)
    object resume "ftgo_resume"(object, object, object)
    long long code_flags "ftgo_code_flags"(object)
    object caller_code "ftgo_caller_code"(object, Word)
    object take_thread_state "ftgo_take_thread_state"()
    void put_thread_state "ftgo_put_thread_state"(object)
    bint has_context "ftgo_has_context"()
