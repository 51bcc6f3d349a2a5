// The one tooltip, which follows the pointer.

const tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: "" });

function showTip(event, [title, ...lines]) {
  setChildren(
    tooltip,
    html("strong", null, title),
    lines.map((line) => line && html("div", null, line)),
  );
  tooltip.hidden = false;
  const gap = 14;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const x = clamp(event.clientX + gap, 0, document.documentElement.clientWidth - width);
  const y = event.clientY + (event.clientY + gap + height < innerHeight ? gap : -gap - height);
  tooltip.style.transform = `translate(${x}px, ${y}px)`;
}

function hideTip() {
  tooltip.hidden = true;
}

function kernelTip(report, kernel) {
  return [
    kernel.name,
    kernel.operators.join(", "),
    `${format.time(kernel.seconds)}, ${format.percent(kernel.share)} of the run`,
    kernel.efficiency != null &&
      `${format.percent(kernel.efficiency)} of the roofline` +
        (kernel.rate ? `, ${format.rate(kernel.rate)}` : ""),
    report.profile.threads > 1 && `${kernel.concurrency.toFixed(1)} threads at work`,
  ];
}
