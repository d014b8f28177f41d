"""What the results that have a report share."""

from separatrix._tables.atomic import FilePath, replacing


class Reportable:
    def to_html(self) -> str:
        raise NotImplementedError

    def write_report(self, path: FilePath) -> None:
        """Write `to_html` to a file, atomically."""
        page = self.to_html()
        with replacing(path) as file:
            file.write(page.encode())
