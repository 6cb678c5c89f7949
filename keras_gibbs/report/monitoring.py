"""What a report says about the rows that came after the certificate."""

import functools

from keras_gibbs.plotting.monitor import plot_monitor
from keras_gibbs.report.blocks import Block, Chart, Paragraph, Section, note, titled
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.monitoring import wording
from keras_gibbs_core.monitoring.monitor import Monitor, is_same


def section(record: Record, monitor: Monitor | None) -> Section:
    title = "On new rows"
    if monitor is None:
        return Section(title, [])
    if not is_same(record, monitor.state.record):
        raise ValueError("The monitor watches another certificate.")
    headline = wording.HEADLINES[monitor.status]
    blocks: list[Block] = [
        Paragraph(headline, tone="plain" if monitor.status == "no sign" else "caution")
    ]
    if not monitor.history.empty:
        caption = "The statements and shares that came nearest to an alarm, batch by batch."
        blocks.append(Chart(functools.partial(plot_monitor, monitor), caption))
    for heading, items in monitor.sections().items():
        blocks += titled(heading, items)
    unverified = "This section is the monitor's own record, which was not counted again."
    return Section(title, [*blocks, note(f"{wording.premise(monitor.state)} {unverified}")])
