"""The task-independent parts of the HTML report: page, layout, style and comparison figures."""
