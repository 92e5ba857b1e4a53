"""Answers as JSON. Thousands go out at a release, so their large parts are encoded once."""

from pydantic_core import to_json

from sidecar.messages.wire import PROTOCOL, Answer, Launch, Report
from sidecar.probes.peer import ANSWER, table_adapter
from sidecar.report.view import View


class Encoder:
    def __init__(self, view: View) -> None:
        self._view = view
        self._reports: list[tuple[Report, bytes]] = []  # one for each channel
        self._launch: tuple[Launch | None, bytes] = (None, b"null")
        self._table: tuple[object, bytes] = (None, b"")

    def answer(self, answer: Answer) -> bytes:
        head = (
            f'{{"protocol":{PROTOCOL},"tag":"{answer.tag}","age":{answer.age:.3f},'
            f'"clock":{answer.clock:.1f},"held":{answer.held:.1f},"admitted":"{answer.admitted}",'
        )
        if answer.counted:
            head += f'"counted":"{answer.counted}",'
        if answer.nearby or answer.expected:
            head += f'"nearby":{list(answer.nearby)},"expected":{list(answer.expected)},'
        if answer.launch and answer.launch is not self._launch[0]:
            self._launch = (answer.launch, to_json(answer.launch))
        launch = self._launch[1] if answer.launch else b"null"
        return b'%b%b,"launch":%b}' % (head.encode(), self._report(answer.report), launch)

    def rank_table(self) -> bytes:
        if self._table[0] is not self._view.own_status:
            table = self._view.rank_table()
            encoded = table_adapter().dump_json(table, exclude_defaults=True)
            self._table = (table.group, encoded)
        return self._table[1]

    def _report(self, report: Report) -> bytes:
        """`"report":{...}`, cut out of an answer. A second adapter would slow every start."""
        for known, encoded in self._reports:
            if known is report:
                return encoded
        encoded = ANSWER.dump_json(Answer(report), exclude_defaults=True)[1:-1]
        self._reports = [(report, encoded), *self._reports[:1]]
        return encoded
