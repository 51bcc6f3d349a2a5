// The arena over time: each buffer at its offset, from its writer's start to its last reader's end.

function arenaView(report) {
  const { buffers, arena_bytes: arenaBytes } = report.profile;
  const size = largest(
    buffers.map((buffer) => buffer.offset + buffer.bytes),
    arenaBytes,
  );
  if (!buffers.length || !size) return card("arena", "Arena", null, note("This profile records no buffers."));

  const live = levelsOverTime(buffers.map((buffer) => [buffer.start, buffer.end, buffer.bytes]));
  const peak = largest(live.map(([, bytes]) => bytes));
  const marks = (x, y) => [
    buffers.map((buffer, n) =>
      svg("rect", {
        class: "buffer",
        "data-kernel": buffer.writer,
        "data-buffer": n,
        x: x(buffer.start),
        y: y(buffer.offset + buffer.bytes),
        width: Math.max(x(buffer.end) - x(buffer.start), 1),
        height: Math.max(y(buffer.offset) - y(buffer.offset + buffer.bytes), 1),
      }),
    ),
    svg("path", {
      class: "series",
      d: `M${x(0)},${y(0)}` + live.map(([t, bytes]) => `H${x(t)}V${y(bytes)}`).join(""),
    }),
  ];
  const describe = (writer, mark) => {
    const buffer = buffers[mark.dataset.buffer];
    return [
      buffer.name,
      `${format.bytes(buffer.bytes)} at offset ${format.bytes(buffer.offset)}`,
      `Live for ${format.time(buffer.end - buffer.start)}`,
      `Written by ${writer.name}, read by ${format.count(buffer.readers.length, "kernel")}`,
    ];
  };

  const summary = `${format.bytes(peak)} of ${format.bytes(size)} live at most`;
  const across = linearAxis(report.duration, (time) => format.time(time), "Time");
  const up = linearAxis(Math.max(size, peak), format.bytes, "", 1024 ** Math.floor(Math.log2(size) / 10));
  const frame = chart(summary, across, up, marks, (drawn) => showStates(report, drawn));
  const keys = [legendKey("box", "Buffer"), legendKey("line", summary)];
  return card("arena", "Arena", keys, linked(report, frame, describe));
}
