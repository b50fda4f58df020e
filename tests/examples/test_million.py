from tests.examples.support import output_of


def test_million_parks_and_wakes_every_goroutine() -> None:
    # Few enough for a thread each, which is what they take with rewriting off.
    output = output_of("million.py", 200)

    assert output.startswith("200 goroutines are waiting")
    assert output.endswith("the sum is 20,100\n")
