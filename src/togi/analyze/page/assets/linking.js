// Links the views. An element with `data-kernel` selects that kernel, and shows its state as a class.

function linked(report, view, describe = (kernel) => kernelTip(report, kernel)) {
  const markAt = (event) => event.target.closest("[data-kernel]");
  const kernelOf = (mark) => (mark ? report.kernels[mark.dataset.kernel] : null);
  const leave = () => {
    report.hover(null);
    hideTip();
  };

  view.addEventListener("click", (event) => {
    hideTip();
    if (markAt(event)) report.select(kernelOf(markAt(event)), view);
  });
  view.addEventListener("pointermove", (event) => {
    const mark = markAt(event);
    if (!mark || event.buttons) return leave();
    report.hover(kernelOf(mark));
    if (describe) showTip(event, describe(kernelOf(mark), mark));
  });
  view.addEventListener("pointerleave", leave);
  report.listen(() => showStates(report, view));
  return view;
}

function showStates(report, view) {
  for (const mark of view.querySelectorAll("[data-kernel]")) {
    const kernel = report.kernels[mark.dataset.kernel];
    mark.classList.toggle("selected", report.isSelected(kernel));
    mark.classList.toggle("hovered", kernel === report.hovered);
    mark.classList.toggle("faded", report.isFaded(kernel) && !report.isSelected(kernel));
  }
}

function kernelButton(report, kernel) {
  return nameButton(kernel.name, { click: () => report.select(kernel) });
}

// Names tend to differ at their ends, so it is the middle that gives way when there is too little room.
function nameButton(name, attributes) {
  const letters = [...name];
  const parts = [letters.slice(0, -8), letters.slice(-8)].map((part) => html("span", null, part.join("")));
  return html("button", { class: "link", title: name, "aria-label": name, ...attributes }, parts);
}

// The first few items, and a button that shows the rest.
function abridged(items, count, attributes) {
  const list = html("ul", attributes);
  const rows = items.map((item) => html("li", null, item));
  if (rows.length <= count + 1) return setChildren(list, rows);
  const click = () => {
    setChildren(list, rows);
    rows[count].querySelector("button")?.focus();
  };
  const more = html("button", { class: "link more", click }, `${rows.length - count} more`);
  return setChildren(list, rows.slice(0, count), html("li", null, more));
}
