// The timeline's pointer, keys and tip.

function showTimeline() {
  if (!job.timeline?.lanes.length) return;
  byId("timeline").hidden = false;
  const canvas = byId("chart").querySelector("canvas");
  const tip = byId("tip");
  const chart = new Chart(canvas, job.timeline);
  const activityOf = ({ lane, index }) => chart.activities[chart.lanes[lane].activities[index]];
  const startOf = ({ lane, index }) => chart.lanes[lane].starts[index];

  let frame = 0;
  function draw() {
    frame = 0;
    const { launches, transfers } = chart.draw();
    const { leftOut } = job.timeline;
    byId("in-view").textContent =
      `${counted(launches, "launch", "launches")} and ${counted(transfers, "transfer")} in view` +
      (leftOut ? `; ${count(leftOut)} later ones were not recorded` : "");
    showTip();
  }
  const redraw = () => (frame ||= requestAnimationFrame(draw));
  const drawn = (change) => (event) => {
    change(event);
    redraw();
  };

  function showTip() {
    tip.hidden = !chart.current;
    if (tip.hidden) return;
    const { lane, index } = chart.current;
    const activity = activityOf(chart.current);
    const [start, length] = [startOf(chart.current), chart.lanes[lane].durations[index]];
    const bytes = chart.lanes[lane].bytes[index];
    const copied = activity.kernel ? "" : `, ${size(bytes)}, ${gigabytesPerSecond(bytes, length / 1e9)} GB/s`;
    setChildren(tip, [
      html("div", {}, swatch(activityColour(activity)), html("b", {}, activityName(activity)), ` on ${chart.labels[lane]}`),
      html("div", {}, `${duration(length / 1e9)}${copied}, from ${instant(start, start, 1000)}`),
      html("div", {}, placeName(activity)),
      html("code", {}, coloured(sourceLine(activity)?.trimStart() ?? "", SYNTAX.free)),
    ]);
    const x = chart.xOf((Math.max(start, chart.from) + Math.min(start + length, chart.to)) / 2);
    tip.style.left = `${clamp(x - tip.offsetWidth / 2, 0, canvas.clientWidth - tip.offsetWidth)}px`;
    tip.style.top = `${chart.yOf(lane + 1) + 4}px`;
  }

  function visitCurrent() {
    if (!chart.current) return;
    const activity = activityOf(chart.current);
    const kernel = result.kernels.find(({ name }) => name === activity.kernel);
    if (kernel) choose({ kernel });
    tell("visit", activity);
  }

  const span = () => chart.to - chart.from;
  const pan = (time) => chart.setSpan(chart.from + time, span());
  const zoom = (factor) =>
    chart.zoom(factor, chart.current ? clamp(startOf(chart.current), chart.from, chart.to) : chart.from + span() / 2);
  const showAll = () => ([chart.from, chart.to] = chart.whole);

  /** Moves the outline by lanes, or along its own. Without one, it begins at the left of the view. */
  function step(byLanes, along) {
    const { current } = chart;
    const lane = current ? clamp(current.lane + byLanes, 0, chart.lanes.length - 1) : 0;
    const { starts } = chart.lanes[lane];
    const index = lane === current?.lane ? current.index + along : lowerBound(starts, current ? startOf(current) : chart.from);
    chart.current = { lane, index: clamp(index, 0, starts.length - 1) };
    const start = startOf(chart.current);
    if (start < chart.from || start > chart.to) chart.setSpan(start - span() / 2, span());
  }

  const [zoomIn, zoomOut] = [drawn(() => zoom(2)), drawn(() => zoom(0.5))];
  byId("zoom-in").addEventListener("click", zoomIn);
  byId("zoom-out").addEventListener("click", zoomOut);
  byId("zoom-all").addEventListener("click", drawn(showAll));
  onKeys(canvas, {
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: drawn(showAll),
    ArrowLeft: drawn(() => pan(-span() / 5)),
    ArrowRight: drawn(() => pan(span() / 5)),
    ArrowUp: drawn(() => step(-1, 0)),
    ArrowDown: drawn(() => step(1, 0)),
    n: drawn(() => step(0, 1)),
    p: drawn(() => step(0, -1)),
    Enter: visitCurrent,
    Escape: drawn(() => (chart.current = null)),
  });

  /** Where the button went down, while it is down, and whether the pointer has left that spot. */
  let drag = null;
  const listeners = {
    pointerdown: (event) => {
      if (event.button !== 0) return;
      drag = { x: event.clientX, from: chart.from, hasMoved: false };
      chart.current = chart.find(event.offsetX, event.offsetY);
      canvas.setPointerCapture(event.pointerId);
    },
    pointermove: (event) => {
      if (drag) drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3;
      if (drag?.hasMoved) chart.setSpan(drag.from - (event.clientX - drag.x) / chart.pixelsPerTime, span());
      chart.current = drag?.hasMoved ? null : chart.find(event.offsetX, event.offsetY);
      canvas.classList.toggle("pointing", Boolean(chart.current));
    },
    pointerup: () => drag && !drag.hasMoved && visitCurrent(),
    lostpointercapture: () => (drag = null),
    pointerleave: () => (chart.current = null),
    blur: () => (chart.current = null),
    // A plain wheel is left to scroll the page. A pinch comes as a wheel with Ctrl.
    wheel: (event) => {
      const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) chart.zoom(2 ** (-clamp(event.deltaY, -50, 50) / 50), chart.timeAt(event.offsetX));
      else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) pan(sideways / chart.pixelsPerTime);
      else return;
      event.preventDefault();
      chart.current = chart.find(event.offsetX, event.offsetY);
    },
  };
  for (const [name, listener] of Object.entries(listeners)) canvas.addEventListener(name, drawn(listener), { passive: false });
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

  const legend = new Map(chart.activities.map((activity) => [activityColour(activity), activityName(activity)]));
  if (legend.has("kernel-other")) legend.set("kernel-other", "other kernels");
  setChildren(byId("timeline-legend"), [...legend].sort().map(([colour, name]) => html("li", {}, swatch(colour), name)));
}

