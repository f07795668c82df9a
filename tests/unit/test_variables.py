from hypothesis import given
from hypothesis import strategies as st

from jupyter_memmagic.heap.variables import Variables

ACTS = st.tuples(
    st.sampled_from(["set", "delete", "cell", "look", "reset"]), st.sampled_from("abce")
)


@given(st.lists(ACTS, max_size=40))
def test_it_lists_what_a_full_scan_would(acts):
    namespace, count = {}, 0
    variables = Variables(namespace, None)
    for act, name in [*acts, ("look", "a")]:
        if act == "set":
            namespace[name] = object()
        elif act == "delete":
            namespace.pop(name, None)
        elif act == "cell":
            count += 1
            namespace[f"_i{count}"] = "source"
        elif act == "reset":
            namespace.clear()
            count = 0
        else:
            assert list(variables.items()) == [i for i in namespace.items() if i[0][0] != "_"]


def test_the_inputs_of_earlier_cells_are_not_looked_at_again():
    class Counting(dict):
        visited = 0

        def __reversed__(self):
            for name in super().__reversed__():
                self.visited += 1
                yield name

    namespace = Counting({"old": 1, **{f"_i{count}": "" for count in range(10_000)}})
    variables = Variables(namespace, None)
    list(variables.items())
    namespace.visited = 0
    namespace.update(_i10000="", new=2)
    assert dict(variables.items()) == {"old": 1, "new": 2}
    assert namespace.visited == 3
