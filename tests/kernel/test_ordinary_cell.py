"""The same cells run plain in one kernel and traced in another, and must come out the same."""

import re

import pytest

from tests.support.kernel import Kernel

CELLS = {
    "last expression": "x = 6\nx * 7",
    "output cache": "(_, Out[max(Out)], len(Out))",
    "semicolon": "x = 1\nx + 1;",
    "semicolon before a comment": "x + 1;  # hush",
    "no output from earlier expressions": "1\n2\nx = 3",
    "streams": "import sys\nprint('out', flush=True)\nprint('err', file=sys.stderr)",
    "await": "import asyncio\nawait asyncio.sleep(0.01)\nawait asyncio.sleep(0, 'slept')",
    "async for": "async def g():\n    yield 1\nasync for i in g():\n    print(i)",
    "failing await": "async def bad():\n    raise KeyError(3)\nawait bad()",
    "shell": "name = 'sh'\nwords = !echo a {name}\nwords",
    "continued shell line": "words = !echo a \\\n  b\nprint(words)\n1 / 0",
    "line magic": "%env MEMMAGIC_PROBE=1\nsetting = %env MEMMAGIC_PROBE\nsetting",
    "automagic": "env MEMMAGIC_PROBE",
    "capture below": "%%capture caught\nprint('hidden')",
    "what was captured": "caught.stdout",
    "script below": "%%sh\necho 'it is $((1 + 1))'",
    "html below": "%%html\n<b>bold</b>",
    "multi-line string": 'text = """a\n  b\n\n%%memtrace\n!c"""\ntext',
    "import star": "from math import *\nfloor(pi)",
    "future import": "from __future__ import annotations\ndef f(a: nope): ...\nf.__annotations__",
    "docstring": '"""Only a string."""',
    "indented cell": "    y = 2\n    y + 1",
    "only a comment": "# nothing",
    "error": "a = 1\n\nraise ValueError('boom')\nprint('never')",
    "error in a function": "def f():\n    return 1 / 0\n\nf()",
    "chained error": "try:\n    {}[1]\nexcept KeyError as e:\n    raise OSError('x') from e",
    "syntax error": "a = 1\nb = = 2",
    "indentation error": "if a:\n        b = 1\n    c = 2",
    "return outside a function": "print('first')\nreturn 3",
    "exit": "raise SystemExit(3)",
    "own line numbers": "import sys\n\nsys._getframe().f_lineno",
    "stack depth": "import inspect\n[frame.function for frame in inspect.stack()][:5]",
    "no trace function": "sys.gettrace(), sys.getprofile()",
    "source of a function": "def shown():\n    return 1\ninspect.getsource(shown)",
    "class and global": "class A:\n    n = 1\ndef up():\n    global x\n    x = 9\nup()\nx, A.n",
    "display": "from IPython.display import Markdown\ndisplay(Markdown('*a*'))\n5",
    "unicode": "größe = '日本語 \\u2028'\ngröße",
    "windows line ends": "a = 1\r\nb = 2\r\na + b",
    "no stray children": "import os\ntry:\n    os.wait()\nexcept OSError:\n    print('none')",
    "for with else": "for i in range(40):\n    if i == 50:\n        break\nelse:\n    print(i)",
    "long for": "total = 0\nfor i in range(100_000):\n    total += i\ntotal",
    "long for with else": "for i in range(99_999):\n    pass\nelse:\n    print(i)\nfor i in range(99_999):\n    if i == 9_999: break\nelse:\n    i = 0\ni",
    "for with break": (
        "def count():\n    try:\n        yield from range(99)\n    finally:\n        print('shut')\n"
        "for i in count():\n    if i == 30:\n        break\nprint('after')"
    ),
    "for takes no item early": "it = iter(range(99))\nfor i in it:\n    if i == 40: break\nnext(it)",
    "for over a user's iterator": (
        "class It:\n    def __iter__(self):\n        print('iter'); self.n = 0; return self\n"
        "    def __next__(self):\n        self.n += 1\n        return 1 // (500 - self.n)\n"
        "for i in It():\n    pass"
    ),
    "for over a non-iterable": "iter = None\nfor i in 5:\n    pass",
    "for over a changing dict": "d = {1: 1}\nfor k in d:\n    d[k + 1] = 1",
    "while with else": "n = 0\nwhile n < 3:\n    n += 1\nelse:\n    print('done', n)",
    "long while": "n = 0\nwhile (n := n + 1) < 99_999:\n    continue\nelse:\n    print('done', n)",
    "while with break": "n = 0\nwhile True:\n    n += 1\n    if n == 9_999: break\nelse:\n    n = 0\nn",
    "failing while": "n = 9_999\nwith open(os.devnull):\n    while 1 / n:\n        n -= 1",
    "an iterator that is done is not asked again": (
        "class Once:\n    n = 0\n    def __iter__(self): return self\n    def __next__(self):\n"
        "        self.n += 1\n        if self.n > self.size: raise StopIteration\n"
        "few, many = Once(), Once()\nfew.size, many.size = 7, 99_999\n"
        "for _i in few: pass\nfor _i in many: pass\nfew.n, many.n"
    ),
    "while with a stray break": "while n:\n    n = 0\nelse:\n    break",
    "one syntax warning": "for x in range(2):\n    if x is 1: pass",
    "a long chain of elif": "if x == -1: y = 0\n" + "elif x == -2: y = 1\n" * 400 + "x",
    "global in a loop": "for i in range(3):\n    global late\n    late = i\nlate",
    "no stray threads": "import threading\n[t for t in threading.enumerate() if 'memm' in repr(t)]",
    "no stray names": "sorted(n for n in globals() if not n.startswith('_i') and n != 'mm')",
}


@pytest.fixture(scope="module")
def kernels():
    with Kernel(load=False) as plain, Kernel() as traced:
        plain.do("pass")  # Keeps the two execution counts level.
        yield plain, traced


def outcome(result):
    outputs = [
        (kind, content.get("data"), content.get("execution_count"))
        for kind, content in result.own_outputs
        if kind not in ("stream", "error")
    ]
    texts = [result.traceback, result.stream(), result.stream("stderr"), result.reply.get("evalue")]
    unnamed = [re.sub(r"\S*ipykernel_\d+[/\\]|\d+\.py", "", text or "") for text in texts]
    return result.reply["status"], result.reply.get("ename"), outputs, unnamed


def test_traced_cells_come_out_as_plain_ones(kernels):
    plain, traced = kernels
    for name, code in CELLS.items():
        # A comment stands where the magic does, unless the code has to come first.
        first = code.startswith(("%%", " ")) or name == "automagic"
        expected = outcome(plain.run(code if first else "#\n" + code))
        result = traced.run("%%memtrace\n" + code)
        expected[3][0] = re.sub(r"(?m)^\s+1 #\n", "", expected[3][0])
        actual = outcome(result)
        actual[3][0] = re.sub(r"(?m)^\s+1 ?\n", "", actual[3][0])
        assert actual == expected, name
        assert len(result.reports) == 1, name


@pytest.mark.parametrize("mode", ["%memtrace on", "%memtrace off"])
def test_recorded_cells_come_out_as_plain_ones(mode):
    with Kernel(load=False) as plain, Kernel() as recorded:
        plain.do("pass")
        plain.do("pass")
        recorded.do(mode)
        for name, code in CELLS.items():
            result = recorded.run(code)
            assert outcome(result) == outcome(plain.run(code)), name
            assert len(result.reports) == mode.endswith("on"), name


def test_a_failing_cell_stops_run_all(fresh_kernel):
    # The pause lets the second request arrive before the first fails.
    failing = fresh_kernel.send("%%memtrace\nimport time; time.sleep(1); 1/0", stop_on_error=True)
    following = fresh_kernel.send("ran = True")
    assert "failed" in fresh_kernel.collect(failing).report
    assert fresh_kernel.collect(following).reply["status"] == "aborted"


@pytest.mark.parametrize("wait", ["time.sleep(0.05)", "await asyncio.sleep(0.05)"])
def test_an_interrupt_stops_the_cell_and_spares_the_recorder(kernel, wait):
    recorders = kernel.recorders()
    code = f"%%memtrace\nimport asyncio\nwhile True:\n    print('go', flush=True)\n    {wait}"
    sent = []

    def interrupt_once(content):
        if not sent:
            sent.append(kernel.manager.interrupt_kernel())

    result = kernel.run(code, on_output=interrupt_once)
    assert result.reply["ename"] in ("KeyboardInterrupt", "CancelledError")
    assert "interrupted" in result.report
    assert kernel.last()["status"] == "interrupted"
    assert len(recorders) == 1
    assert kernel.recorders() == recorders


def test_debug_opens_the_failing_frame(kernel):
    kernel.run("%%memtrace\ndef fail():\n    secret = 6 * 7\n    raise ValueError\nfail()")
    request = kernel.send("%debug", allow_stdin=True)
    for command in ("p secret", "q"):
        kernel.client.get_stdin_msg(timeout=60)
        kernel.client.input(command)
    assert "42" in kernel.collect(request).stream()


def test_a_fork_neither_hangs_nor_reports_twice(kernel):
    code = """%%memtrace
pid = os.fork()
x = 1
if pid == 0:
    with mm.trace("in the child", quiet=True) as inner:
        pass
    os._exit(7 if inner.host.after_bytes and len(mm.history()) == 1 else 1)
os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""
    result = kernel.do(code)
    assert result.value == "7"
    assert len(result.reports) == 1
    assert kernel.last()["notices"] == []


def test_no_user_object_is_kept_alive(kernel):
    kernel.do("import weakref\nclass Thing: pass")
    kernel.do("%%memtrace\nthing = Thing()\nref = weakref.ref(thing)\ntime.sleep(0.1)")
    kernel.do("%memtrace other = Thing(); other_ref = weakref.ref(other)")
    assert kernel.do("del thing, other\nref(), other_ref()").value == "(None, None)"


def test_nothing_heavy_is_imported_or_written(fresh_kernel):
    fresh_kernel.do("%%memtrace\nblock = bytearray(20_000_000)")
    heavy = {"numpy", "matplotlib", "torch", "tensorflow", "pynvml", "ipywidgets", "pandas"}
    assert not heavy & set(fresh_kernel.get("list(__import__('sys').modules)"))
    assert list(fresh_kernel.cwd.iterdir()) == []
