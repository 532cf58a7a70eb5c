// The chosen kernel's occupancy by block size, coloured by what limits it.

const limitName = ({ limit }) => words(limit, "OCCUPANCY_LIMIT_");
const limitColour = (point) => `limit-${limitName(point).replaceAll(" ", "-")}`;

function describeOccupancy(point) {
  const fit = point.blocks ? `${percent(point.fraction)}, ${counted(point.blocks, "block")} at once` : "cannot launch";
  return `${counted(point.blockThreads, "thread")}: ${fit}, limited by ${limitName(point)}`;
}

/** The different occupancies of the kernel's launches, if they may have been of the chosen target and form. */
function launchedOccupancies() {
  const usedForm = (site) => (choice.form === FORMS[0] ? site.launches - site.generalLaunches : site.generalLaunches);
  const sites = launchSites.filter((site) => site.kernel === choice.kernel.name && site.occupancy && usedForm(site));
  const points = new Map(sites.map(({ occupancy }) => [describeOccupancy(occupancy), occupancy]));
  return choice.target === mainTarget ? [...points.values()] : [];
}

function showOccupancy() {
  const points = resourcesOf(choice.kernel)?.occupancy ?? [];
  byId("occupancy").hidden = points.length === 0;
  if (points.length === 0) return;

  const [left, right, top, bottom] = [36, 422, 8, 118];
  const x = (threads) => left + ((right - left) * threads) / 1024;
  const y = (fraction) => bottom - (bottom - top) * fraction;
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const axes = [
    [0, 0.25, 0.5, 0.75, 1].flatMap((fraction) => [
      svg("line", { x1: left, x2: right + 6, y1: y(fraction), y2: y(fraction) }),
      label(left - 4, y(fraction) + 3, "end", percent(fraction)),
    ]),
    [32, 128, 256, 384, 512, 640, 768, 896, 1024].map((threads) => label(x(threads), bottom + 13, "middle", threads)),
    label(x(512), bottom + 27, "middle", "threads in a block"),
  ];
  const width = x(32) - x(0) - 2;
  const bars = points.map((point) => {
    const height = Math.max(1, bottom - y(point.fraction));
    const shape = { x: x(point.blockThreads) - width / 2, y: bottom - height, width, height };
    return svg("rect", { ...shape, class: limitColour(point) }, svg("title", {}, describeOccupancy(point)));
  });
  const launched = launchedOccupancies();
  const dots = launched.map((point) =>
    svg("circle", { cx: x(point.blockThreads), cy: y(point.fraction), r: 4.5 }, svg("title", {}, describeOccupancy(point))),
  );
  setChildren(byId("occupancy-plot"), [...axes, bars, dots]);

  const limits = new Map(points.map((point) => [limitName(point), limitColour(point)]));
  const legend = [...limits].map(([name, colour]) => html("li", {}, swatch(colour), name));
  setChildren(byId("occupancy-legend"), [html("li", {}, "Limited by"), legend]);
  const form = words(choice.form, "KERNEL_FORM_");
  byId("occupancy-subject").textContent = `${choice.kernel.name}, ${form}, sm_${choice.target}`;
  byId("occupancy-launches").textContent = launched.map((it) => `● Launched with ${describeOccupancy(it)}`).join("\n");
}

