// Turns the wheel, drags, pinches and keys into calls of a camera's `zoom`, `pan` and `fit`.
// `zoom(factor, x, y)` says whether anything changed. Without a point, it zooms on the middle.

const ZOOM_STEP = 1.5;
const PAN_STEP = 80;
const DRAG_THRESHOLD = 4;
// A view that slides under the pointer while the page scrolls must not catch the wheel.
const SCROLL_REST_MS = 250;
let lastScroll = -Infinity;
addEventListener("scroll", (event) => (lastScroll = event.timeStamp));

function steerable(report, surface, camera) {
  const local = ({ clientX, clientY }) => {
    const box = surface.getBoundingClientRect();
    return [clientX - box.left, clientY - box.top];
  };
  followWheel(surface, camera, local);
  followPointers(surface, camera, local);
  followKeys(report, surface, camera);
  return html(
    "span",
    { class: "buttons" },
    iconButton("−", "Zoom out", () => camera.zoom(1 / ZOOM_STEP)),
    iconButton("+", "Zoom in", () => camera.zoom(ZOOM_STEP)),
    iconButton("Fit", "Fit", camera.fit),
  );
}

function followWheel(surface, camera, local) {
  const wheel = (event) => {
    if (event.timeStamp - lastScroll < SCROLL_REST_MS) return;
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      camera.pan(-event.deltaX * pixels, 0);
      return event.preventDefault();
    }
    // A touchpad reports a pinch as small turns of the wheel with the control key held.
    const factor = Math.exp(clamp(-event.deltaY * pixels * (event.ctrlKey ? 0.01 : 0.002), -0.5, 0.5));
    // With nothing left to zoom out of, the page scrolls.
    if (camera.zoom(factor, ...local(event)) || factor > 1 || event.ctrlKey) event.preventDefault();
  };
  surface.addEventListener("wheel", wheel, { passive: false });
}

function followPointers(surface, camera, local) {
  const pointers = new Map();
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  let dragged = false;

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pointers.set(event.pointerId, local(event));
    dragged = false;
  });
  surface.addEventListener("pointermove", (event) => {
    const [before, now] = [pointers.get(event.pointerId), local(event)];
    if (!before || (!dragged && distance(before, now) < DRAG_THRESHOLD)) return;
    dragged = true;
    surface.setPointerCapture(event.pointerId);
    pointers.delete(event.pointerId);
    const [anchor] = pointers.values();
    pointers.set(event.pointerId, now);
    if (anchor) camera.zoom(distance(now, anchor) / distance(before, anchor) || 1, ...anchor);
    else camera.pan(now[0] - before[0], now[1] - before[1]);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  // The click that ends a drag selects nothing.
  surface.addEventListener("click", (event) => dragged && event.stopImmediatePropagation(), {
    capture: true,
  });
}

function followKeys(report, surface, camera) {
  const actions = {
    "+": () => camera.zoom(ZOOM_STEP),
    "=": () => camera.zoom(ZOOM_STEP),
    "-": () => camera.zoom(1 / ZOOM_STEP),
    0: camera.fit,
    ArrowLeft: () => camera.pan(PAN_STEP, 0),
    ArrowRight: () => camera.pan(-PAN_STEP, 0),
    ArrowUp: () => camera.pan(0, PAN_STEP),
    ArrowDown: () => camera.pan(0, -PAN_STEP),
    n: () => report.step(1),
    p: () => report.step(-1),
  };
  const label = `Plus and minus zoom, 0 fits, the arrows pan, n and p select the next and previous ${report.noun}.`;
  surface.tabIndex = 0;
  surface.role = "application";
  surface.ariaLabel = label;
  surface.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
