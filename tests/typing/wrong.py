"""A user's mistakes, each marked, that both checkers must catch."""

import ftgo
from ftgo import Chan, go, sync


def repeat(text: str, *, times: int) -> str:
    return text * times


numbers = Chan[int]()
numbers.send("one")  # wrong
numbers.sender.send("one")  # wrong
numbers.sending("one")  # wrong
numbers.recv().upper()  # wrong
numbers.receiver.send(1)  # wrong
numbers.recv(timeout="1s")  # wrong
words: Chan[str] = numbers  # wrong

go(repeat, "a", times=2)
go(repeat, 1, times=2)  # wrong
go(repeat, "a", times="2")  # wrong
go(repeat, "a")  # wrong
go(repeat("a", times=2))  # wrong
count: int = go(repeat, "a", times=2).result()  # wrong

sync.WaitGroup().go(repeat, 1, times=2)  # wrong
sync.ErrGroup().go(repeat, 1, times=2)  # wrong
sync.Once().do(repeat, 1, times=2)  # wrong
sync.Map[str, int]()["a"] = "one"  # wrong
ftgo.time.after_func(1, repeat, 1, times=2)  # wrong
ftgo.map(chr, ["a"])  # wrong
