"""The sweep's mutations are the changes that their names say, one at a time."""

from mutations import mutations

SOURCE = """
def doubled(x: float, least=0) -> float:
    "A docstring."
    if x < least:
        raise ValueError(x - 1)
    return x + x
"""


def test_each_mutation_is_named_by_its_text_and_makes_that_change_alone():
    found = {}
    for mutation in mutations(SOURCE):
        namespace = {"most": 9}
        exec(mutation.code, namespace)
        try:
            found[mutation.change] = namespace["doubled"](0) + namespace["doubled"](3)
        except ValueError:
            found[mutation.change] = "refused"
    assert found == {
        "least=0 → least=1": "refused",
        "least=0 → least=-1": 6,
        "if x < least: → if True:": "refused",
        "if x < least: → if False:": 6,
        "if x < least: → if x >= least:": "refused",
        "if x < least: → if x <= least:": "refused",
        "if x < least: → if x < most:": "refused",
        "return x + x → return x - x": 0,
        "return x + x → return x": 3,
        "return x + x → return x #2": 3,
    }
