import html
import random

import pyarrow as pa
import pytest

from ctrflow.tasks.skills.markup import extract_visible_text
from tests.support.market import (
    SKILLS,
    find_skills,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<a href="https://example.com/a.php?x=github" class="css-1">Apply</a>', []),
        ("See HTTPS://example.com/team.html, www.python.org or github.com/acme. SQL", ["SQL"]),
        ("Mail java.jobs@python.example.org (http://example.com/a.php) on Go", ["Go"]),
        ("[Python](https://example.com/java), ASP.NET/C#", ["Python", "ASP.NET", "C#"]),
        ("<style>.css {}</style><script>java()</script><!-- PHP --><p>SQL</p>", ["SQL"]),
        (
            '<div style="display: none"><div>PHP</div>Java</div><p hidden>C</p>Go<img hidden> R',
            ["Go", "R"],
        ),
        ("Machine&nbsp;Learning, C&#43;&#x2B; and C&#35;", ["Machine Learning", "C++", "C#"]),
        (
            "Research &amp; Development, design&copywriting",
            ["Research & Development", "Copywriting"],
        ),
        ("<b>Machine</b> <b>Learning</b>, <u>P</u>y&shy;thon", ["Machine Learning", "Python"]),
        ("&lt;p class=&quot;css&quot;&gt;C&amp;#35;&lt;/p&gt;", ["C#"]),
        (
            "<table><tr><td>Java</td><td>SQL</td></tr></table>Python<br>Go",
            ["Java", "SQL", "Python", "Go"],
        ),
        ("<5 years of <Python, SQL>; the <script> tag and Java", ["Python", "SQL", "Java"]),
        ("Java™, Microsoft® Excel®, Microsoft(R) Excel", ["Java", *["Microsoft Excel"] * 2]),
        ("25 °C or 25℃, and C", ["C"]),
        ("Java&trade; and statistics (R)", ["Java", "R"]),
        ("Go-to-market, GO-TO-MARKET, Go to Market, Go\u2011ahead, Go/No-Go, On-the-Go", []),
        ("Go-based, AI-driven, Engineer-Go. We use Go to build", ["Go", "AI", "Go", "Go"]),
        ("Java-Go-SQL, Go-microservices, R-based", ["Java", "Go", "SQL", "Go", "R"]),
        ("Work on the Go runtime; no Go experience needed", ["Go", "Go"]),
        ("GO-TO person, No-Go, Go\u2013to\u2013Market. Go above and beyond", []),
        ("Series C startup in Washington D.C. with an R & D team", []),
        ("https://example.com,Python|https://example.com/a|SQL", ["Python", "SQL"]),
        ("https://example.com/köln/a.php example.de/java example.io/jobs/python", []),
        ("example.net/index.php asp.net/sql", ["ASP.NET", "SQL"]),
        ("<ul><li hidden>PHP<li>Java<li hidden>CSS</ul>SQL<p hidden>R<p>Go", ["Java", "SQL", "Go"]),
        ("<ul><li hidden><ul><li>PHP</li><li>CSS</li></ul>R</li><li>Go</ul>", ["Go"]),
        ("<p>Know the <template> and <script> tags, and SQL</p>", ["SQL"]),
        ("<script> var java</script><p>SQL</p><style>.css {", ["SQL"]),
        (
            '<span>Java</span><span class="x">SQL</span> <a>Go</a><a>R</a>',
            ["Java", "SQL", "Go", "R"],
        ),
        ("<span>Pyt</span><span>hon</span> <span>S</span><span>QL</span>", ["Python", "SQL"]),
        ("Java<sup>TM</sup>, SQL<sup>1</sup>, Pythonᵀᴹ", ["Java", "SQL", "Python"]),
        ("<![CDATA[<p>Java</p>]]> <![CDATA[SQL]]>", ["Java", "SQL"]),
        ("Machine&amp;nbsp;Learning, C&amp;#43;&amp;#43;", ["Machine Learning", "C++"]),
    ],
)
def test_skills_come_from_the_visible_text(text, expected):
    assert find_skills(text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_rendering_html_restores_the_plain_text(seed):
    rng = random.Random(seed)
    words = [*SKILLS, "<", "a<b", "&amp;", '"quoted"', "x>y", "end."]
    paragraphs = [rng.choices(words, k=rng.randint(1, 6)) for _ in range(rng.randint(1, 4))]
    wrappers = ["{}", "<b>{}</b>", '<a href="/java.php" title="C > Go">{}</a>', "{}<!-- SQL -->"]
    source = "\n".join(
        "<p>"
        + "\n".join(rng.choice(wrappers).format(html.escape(word)) for word in paragraph)
        + "</p>"
        for paragraph in paragraphs
    )
    actual = extract_visible_text(pa.array([source, None, "<p> </p>"])).to_pylist()
    assert actual == ["\n\n".join(map(" ".join, paragraphs)), None, None]
