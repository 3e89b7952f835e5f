import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def test_the_training_loop_example_reaches_the_backbone():
    page = (CHECKOUT / "docs/python.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})
    assert next(scope["backbone"].parameters()).grad.abs().sum() > 0


def test_every_link_leads_to_a_file():
    links = [
        page.parent / target
        for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
