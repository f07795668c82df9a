from bs4 import BeautifulSoup

from jupyter_memmagic.views import html, text
from jupyter_memmagic.views.page import Table, Text


def test_columns_stay_aligned_through_nbconverts_parser():
    rows = [
        [Text("RAM", "strong"), Text("+1 MiB", "warning"), Text("now", "faint")],
        [Text(""), Text("+453 MiB", "strong"), Text("then", "strong")],
    ]
    page = [Table(rows, right=(1,))]
    assert BeautifulSoup(html.render(page), "html.parser").get_text() == text.render(page)
