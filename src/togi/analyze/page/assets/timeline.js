// What each thread did when, above the number of threads at work. A canvas, since events run to thousands.

const TIMELINE = {
  left: 62,
  right: 16,
  axis: 22,
  rows: 320,
  tallestRow: 26,
  gap: 10,
  concurrency: 44,
  foot: 10,
};
const SHORTEST_WINDOW = 1e-6;

function timelineView(report) {
  const { events, threads } = report.profile;
  if (!events.length) return card("timeline", "Timeline", null, note("This profile holds no events."));
  const timeline = new Timeline(report);
  const buttons = steerable(report, timeline.surface, {
    fit: () => timeline.show(0, Infinity),
    pan: (dx) => timeline.show(timeline.start - dx / timeline.pixelsPerSecond, timeline.span),
    zoom: (factor, x) => timeline.zoom(factor, x),
  });
  const busy = ratio(sum(events.map((event) => event.end - event.start)), report.profile.total_seconds);
  const mean = html(
    "span",
    { class: "key" },
    `${busy.toFixed(2)} of ${format.count(threads, "thread")} at work`,
  );
  const keys = [legendKey("line critical", "Critical path"), mean];
  return card("timeline", "Timeline", [timeline.readout, keys, buttons], timeline.surface);
}

class Timeline {
  canvas = html("canvas");
  surface = html("div", { class: "surface" }, this.canvas);
  readout = html("output", { class: "key" });
  start = 0;
  width = 0;
  rest = whenAtRest(() => this.#announceWindow());
  redraw = oncePerFrame(() => this.#draw());

  constructor(report) {
    const { events, threads } = report.profile;
    Object.assign(this, { report, events, threads, span: report.duration });
    this.levels = levelsOverTime(events.map((event) => [event.start, event.end, 1]));
    this.row = clamp(Math.floor(TIMELINE.rows / threads), 4, TIMELINE.tallestRow);
    this.floor = TIMELINE.axis + this.row * threads + TIMELINE.gap + TIMELINE.concurrency;
    this.surface.style.height = `${this.floor + TIMELINE.foot}px`;

    whenSized(this.surface, (width) => {
      this.width = width;
      this.#draw();
    });
    addEventListener("themechange", this.redraw);
    report.listen((change, origin) => {
      if (change === "selection" && origin !== this) this.#reveal();
      this.redraw();
    });
    this.surface.addEventListener("pointermove", (pointer) => this.#point(pointer, this.#eventAt(pointer)));
    this.surface.addEventListener("pointerleave", (pointer) => this.#point(pointer, null));
    this.surface.addEventListener("click", (pointer) => {
      const event = this.#eventAt(pointer);
      if (event) report.select(report.kernels[event.kernel], this);
    });
  }

  get pixelsPerSecond() {
    return (this.width - TIMELINE.left - TIMELINE.right) / this.span;
  }

  x(time) {
    return TIMELINE.left + (time - this.start) * this.pixelsPerSecond;
  }

  zoom(factor, x = this.x(this.start + this.span / 2)) {
    const ahead = (x - TIMELINE.left) / this.pixelsPerSecond;
    const span = Math.min(Math.max(this.span / factor, SHORTEST_WINDOW), this.report.duration);
    const changed = span !== this.span;
    this.show(this.start + ahead * (1 - span / this.span), span);
    return changed;
  }

  show(start, span) {
    const { duration } = this.report;
    this.span = Math.min(span, duration);
    this.start = clamp(start, 0, duration - this.span);
    this.redraw();
    this.rest();
  }

  // The other views fade the kernels that did not run in this window.
  #announceWindow() {
    const { duration, kernels } = this.report;
    const running = this.#visibleEvents().map((event) => kernels[event.kernel]);
    const zoomed = this.span < duration;
    this.readout.value = zoomed ? `${format.time(this.span)} from ${format.time(this.start)}` : "";
    this.report.filter("time", zoomed ? running : null);
  }

  #visibleEvents() {
    return this.events.filter((event) => event.end >= this.start && event.start <= this.start + this.span);
  }

  #reveal() {
    const selected = (event) => this.report.isSelected(this.report.kernels[event.kernel]);
    const first = this.events.find(selected);
    if (first && !this.#visibleEvents().some(selected)) this.show(first.start - this.span / 4, this.span);
  }

  #eventAt(pointer) {
    const box = this.surface.getBoundingClientRect();
    const [x, y] = [pointer.clientX - box.left, pointer.clientY - box.top];
    const thread = Math.floor((y - TIMELINE.axis) / this.row);
    const onRow = x < TIMELINE.left ? [] : this.events.filter((event) => event.thread === thread);
    const within = (slack) =>
      onRow.find((event) => this.x(event.start) - slack <= x && x <= this.x(event.end) + slack);
    return within(0) ?? within(2);
  }

  #point(pointer, event) {
    const kernel = event && !pointer.buttons ? this.report.kernels[event.kernel] : null;
    this.item = event?.item;
    this.surface.classList.toggle("pointing", Boolean(kernel));
    this.report.hover(kernel);
    this.redraw();
    if (!kernel) return hideTip();
    const what = `${format.time(event.end - event.start)} on thread ${event.thread}, from ${format.time(event.start)}`;
    showTip(pointer, [kernel.name, event.item != null && `Frame ${event.item}`, what]);
  }

  #draw() {
    if (!this.width) return;
    const [width, height] = [this.width, this.floor + TIMELINE.foot].map((n) =>
      Math.round(n * devicePixelRatio),
    );
    // Setting a size, even the same one, has the whole page painted again.
    if (width !== this.canvas.width || height !== this.canvas.height)
      Object.assign(this.canvas, { width, height });
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, width, height);
    pen.save();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${FONT_FAMILY}`;
    pen.textBaseline = "middle";
    this.#drawAxes(pen);
    pen.beginPath();
    pen.rect(TIMELINE.left, 0, this.span * this.pixelsPerSecond, this.floor);
    pen.clip();
    this.#drawEvents(pen);
    this.#drawConcurrency(pen);
    pen.restore();
  }

  #drawAxes(pen) {
    const end = this.start + this.span;
    const digits = 2 + Math.ceil(Math.log10(end / this.span + 1));
    pen.textAlign = "center";
    for (const tick of roundTicks(this.start, end, (this.span * this.pixelsPerSecond) / 90)) {
      pen.fillStyle = themeColour("line");
      pen.fillRect(Math.round(this.x(tick)), TIMELINE.axis - 3, 1, this.floor - TIMELINE.axis + 3);
      pen.fillStyle = themeColour("muted");
      if (this.x(tick) < this.width - 24) pen.fillText(format.time(tick, digits), this.x(tick), 11);
    }
    pen.textAlign = "right";
    const label = (text, y) => pen.fillText(text, TIMELINE.left - 7, y, TIMELINE.left - 10);
    for (let thread = 0; thread < this.threads; thread += Math.ceil(12 / this.row)) {
      label(`thread ${thread}`, TIMELINE.axis + (thread + 0.5) * this.row);
    }
    label(String(this.threads), this.floor - TIMELINE.concurrency + 2);
    label("at work", this.floor - TIMELINE.concurrency / 2);
    label("0", this.floor - 2);
  }

  #drawEvents(pen) {
    const { report } = this;
    const height = this.row - (this.row > 8 ? 3 : 1);
    const { of } = heatMeasures(report).time;
    const faded = report.kernels.map(
      (kernel) => report.isFaded(kernel, "time") && !report.isSelected(kernel),
    );
    const outlines = new Path2D();
    pen.textAlign = "left";
    for (const event of this.#visibleEvents()) {
      const kernel = report.kernels[event.kernel];
      const [left, right] = [
        Math.max(this.x(event.start), TIMELINE.left),
        Math.min(this.x(event.end), this.width),
      ];
      const [top, width] = [TIMELINE.axis + event.thread * this.row, Math.max(right - left - 1, 0.6)];
      const step = heatStep(of(kernel));
      pen.globalAlpha = faded[event.kernel] ? 0.25 : 1;
      pen.fillStyle = themeColour(`heat-${step}`);
      pen.fillRect(left, top, width, height);
      pen.fillStyle = themeColour(kernel.critical ? "critical" : "edge");
      if (height > 8) pen.fillRect(left, top + height - 2, width, 2);
      if (width > 40 && height > 13) {
        const name = event.item == null ? kernel.label : `${kernel.label} #${event.item}`;
        pen.fillStyle = themeColour(`ink-${step}`);
        pen.fillText(fitText(name, width - 8, "11px"), left + 4, top + height / 2);
      }
      // In a flow, the pointer follows one frame from node to node.
      const pointed = this.item == null ? kernel === report.hovered : event.item === this.item;
      if (pointed || report.isSelected(kernel)) outlines.rect(left, top, width, height);
    }
    Object.assign(pen, { globalAlpha: 1, strokeStyle: themeColour("text"), lineWidth: 2 });
    pen.stroke(outlines);
  }

  // Each pixel shows its mean, so that a thousand short gaps do not look like one long one.
  #drawConcurrency(pen) {
    const means = new Float64Array(Math.max(0, Math.ceil(this.span * this.pixelsPerSecond)));
    const pixel = (time) => clamp(this.x(time) - TIMELINE.left, 0, means.length);
    this.levels.slice(0, -1).forEach(([time, level], n) => {
      const [from, to] = [pixel(time), pixel(this.levels[n + 1][0])];
      for (let at = Math.floor(from); at < to; at++)
        means[at] += level * (Math.min(to, at + 1) - Math.max(from, at));
    });
    pen.beginPath();
    pen.moveTo(TIMELINE.left, this.floor);
    means.forEach((mean, at) => {
      const y = this.floor - Math.min(mean / this.threads, 1) * TIMELINE.concurrency;
      pen.lineTo(TIMELINE.left + at, y);
      pen.lineTo(TIMELINE.left + at + 1, y);
    });
    pen.lineTo(TIMELINE.left + means.length, this.floor);
    pen.fillStyle = themeColour("area");
    pen.fill();
  }
}
