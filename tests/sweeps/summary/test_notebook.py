"""A plain Jupyter kernel, where DuckDB's progress bar would need ipywidgets."""

import sys

import nbformat
from jupyter_client import KernelManager
from nbclient import NotebookClient


def test_tables_plots_queries_and_the_report_work_without_ipywidgets(plain, tmp_path):
    cells = [
        "import sys; sys.modules['ipywidgets'] = None",
        f"import sweeps; results = sweeps.load({plain.store.folder.location!r})",
        "results.table()",
        "results.plot.differences()",
        "results.query('FROM cells')",
        f"results.report({str(tmp_path / 'report.html')!r})",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    kernel = KernelManager(transport="ipc", connection_file=str(tmp_path / "k.json"))
    kernel.kernel_spec.argv[0] = sys.executable
    NotebookClient(notebook, kernel, timeout=120).execute(cleanup_kc=True)
    table, plot, query, report = (cell.outputs[-1]["data"] for cell in notebook.cells[2:])
    assert "<table" in table["text/html"]
    assert "image/png" in plot
    assert "cv_mse" in query["text/html"]
    assert "report.html" in report["text/plain"]
