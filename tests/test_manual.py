import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def test_the_training_loop_example_reaches_the_backbone():
    page = (CHECKOUT / "docs/python.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})
    assert next(scope["backbone"].parameters()).grad.abs().sum() > 0


def test_every_link_leads_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    links = [
        (page.parent / target if target else page, heading)
        for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
        for target, heading in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text("utf-8")
        )
    ]
    assert links
    assert [link for link, _ in links if not link.exists()] == []
    assert [(link.name, to) for link, to in links if to and to not in headings(link)] == []
