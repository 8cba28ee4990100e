"""Events from CSV, TSV, JSON Lines and XES."""

from reverie.clients.sources.tables.earlier import ChangedFile, Earlier
from reverie.clients.sources.tables.live import LiveTable
from reverie.clients.sources.tables.table import Table

__all__ = ["ChangedFile", "Earlier", "LiveTable", "Table"]
