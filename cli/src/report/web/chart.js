// Draws a span of the timeline on a canvas, and finds what is at a point of it. Times are in nanoseconds.

const AXIS_HEIGHT = 20;
const LANE_HEIGHT = 24;
const MOST_LANES_HEIGHT = 600;

/** The first index of an ascending list whose item is at least `value`. */
function lowerBound(list, value) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (list[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** `reaches` has the latest end so far, which ascends even where two things overlap. */
function unpackLane(lane) {
  let [start, reach] = [0, 0];
  const starts = Float64Array.from(lane.steps, (step) => (start += step));
  const reaches = starts.map((start, index) => (reach = Math.max(reach, start + lane.durations[index])));
  return { ...lane, starts, reaches };
}

const activityName = ({ kernel, direction }) => kernel || `copy ${words(direction, "DIRECTION_")}`;
const activityColour = ({ kernel, direction }) =>
  kernel ? kernelColour(kernel) : direction === "DIRECTION_TO_HOST" ? "to-host" : "to-device";

class Chart {
  /** What is outlined, if anything: the index of a `lane`, and an `index` in that. */
  current = null;

  constructor(canvas, { lanes, activities }) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.activities = activities;
    this.lanes = lanes.map(unpackLane);
    const hasDevices = lanes.some((lane) => lane.device > 0);
    this.labels = lanes.map(({ device, stream }) => {
      const name = stream ? `stream ${stream}` : "default stream";
      return hasDevices ? `device ${device}, ${name}` : name;
    });
    this.left = hasDevices ? 150 : 92;
    this.laneHeight = Math.min(LANE_HEIGHT, MOST_LANES_HEIGHT / lanes.length);
    canvas.style.height = `${AXIS_HEIGHT + this.laneHeight * lanes.length}px`;

    const first = this.lanes.reduce((least, lane) => Math.min(least, lane.starts[0]), Infinity);
    const last = this.lanes.reduce((most, lane) => Math.max(most, lane.reaches.at(-1)), 0);
    const margin = Math.max((last - first) / 200, 100);
    this.whole = [Math.max(0, first - margin), last + margin];
    [this.from, this.to] = this.whole;
  }

  get pixelsPerTime() {
    return Math.max(1, this.canvas.clientWidth - this.left) / (this.to - this.from);
  }

  timeAt = (x) => this.from + (x - this.left) / this.pixelsPerTime;
  xOf = (time) => this.left + (time - this.from) * this.pixelsPerTime;
  yOf = (lane) => AXIS_HEIGHT + lane * this.laneHeight;

  setSpan(from, length) {
    const [first, last] = this.whole;
    this.from = clamp(from, first, last - length);
    this.to = this.from + length;
  }

  /** Keeps the time `about` where it is. */
  zoom(factor, about) {
    const before = this.to - this.from;
    const length = clamp(before / factor, 100, this.whole[1] - this.whole[0]);
    this.setSpan(about - ((about - this.from) * length) / before, length);
  }

  /** What is under a point, or else the nearest thing within a few pixels. */
  find(x, y) {
    const lane = Math.floor((y - AXIS_HEIGHT) / this.laneHeight);
    if (x < this.left || !this.lanes[lane]) return null;
    const { starts, reaches, durations } = this.lanes[lane];
    const time = this.timeAt(x);
    let [found, nearest] = [null, 4 / this.pixelsPerTime];
    for (let index = lowerBound(reaches, time - nearest); starts[index] <= time + nearest; index++) {
      const distance = Math.max(starts[index] - time, time - starts[index] - durations[index], 0);
      if (distance <= nearest) [found, nearest] = [{ lane, index }, distance];
    }
    return found;
  }

  /** Gives how many launches and transfers it drew. */
  draw() {
    const { canvas, pen } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);

    this.#drawAxes(colour);
    pen.beginPath();
    pen.rect(this.left, 0, canvas.clientWidth, canvas.clientHeight);
    pen.clip();
    const colours = this.activities.map((activity) => colour(activityColour(activity)));
    const counts = new Uint32Array(this.activities.length);
    this.lanes.forEach((_, lane) => this.#drawLane(lane, colours, colour("paper"), counts));
    if (this.current) {
      const { lane, index } = this.current;
      const { starts, durations } = this.lanes[lane];
      const from = Math.max(0, this.xOf(starts[index]));
      const to = Math.min(canvas.clientWidth + 2, this.xOf(starts[index] + durations[index]));
      Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
      if (to >= from) pen.strokeRect(from - 1, this.yOf(lane) + 1, to - from + 2, this.laneHeight - 2);
    }
    const total = (isKernel) => counts.reduce((sum, n, at) => sum + (Boolean(this.activities[at].kernel) === isKernel) * n, 0);
    return { launches: total(true), transfers: total(false) };
  }

  #drawAxes(colour) {
    const { pen, canvas } = this;
    const least = 110 / this.pixelsPerTime;
    const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.xOf(tick * step));
      pen.fillStyle = colour("rule");
      pen.fillRect(x, 2, 1, canvas.clientHeight);
      pen.fillStyle = colour("faint");
      pen.fillText(instant(tick * step, this.to, step), x + 4, AXIS_HEIGHT / 2);
    }
    const stride = Math.ceil(12 / this.laneHeight);
    for (let lane = 0; lane < this.lanes.length; lane += stride) {
      pen.fillStyle = colour("rule");
      pen.fillRect(0, Math.round(this.yOf(lane)), canvas.clientWidth, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(this.labels[lane], 0, this.yOf(lane + stride / 2), this.left - 4);
    }
  }

  /**
   * What is narrower than a pixel shares a column with its neighbours. The column is as strong as the stream was busy,
   * and is divided among them by their times. So a frame costs no more rectangles than it has room for.
   */
  #drawLane(lane, colours, textColour, counts) {
    const { pen, left, from, to, pixelsPerTime } = this;
    const { starts, reaches, durations, activities } = this.lanes[lane];
    const right = this.canvas.clientWidth;
    const [top, height] = [this.yOf(lane) + this.laneHeight * 0.15, this.laneHeight * 0.75];
    const shares = new Float64Array(colours.length);
    let [column, sharers, busy] = [-1, [], 0];
    const drawColumn = () => {
      pen.globalAlpha = Math.min(1, 0.55 + busy / 2);
      let y = top;
      for (const activity of sharers.sort((a, b) => a - b)) {
        const part = (height * shares[activity]) / busy;
        pen.fillStyle = colours[activity];
        pen.fillRect(column, y, 1, part);
        y += part;
        shares[activity] = 0;
      }
      pen.globalAlpha = 1;
      [sharers, busy] = [[], 0];
    };

    for (let index = lowerBound(reaches, from); index < starts.length && starts[index] <= to; index++) {
      if (starts[index] + durations[index] < from) continue;
      const activity = activities[index];
      const x = left + (starts[index] - from) * pixelsPerTime;
      const width = Math.max(durations[index], 1) * pixelsPerTime;
      counts[activity]++;
      if (width < 2) {
        if (Math.floor(x) !== column) drawColumn();
        column = Math.floor(x);
        if (shares[activity] === 0) sharers.push(activity);
        shares[activity] += width;
        busy += width;
        continue;
      }
      const shownX = Math.max(x, left);
      const shownWidth = Math.min(x + width - (width > 4 ? 1 : 0), right) - shownX;
      pen.fillStyle = colours[activity];
      pen.fillRect(shownX, top, shownWidth, height);
      const name = shownWidth > 30 && height > 11 && activityName(this.activities[activity]);
      if (name && pen.measureText(name).width + 8 < shownWidth) {
        pen.fillStyle = textColour;
        pen.fillText(name, shownX + 4, top + height / 2 + 1);
      }
    }
    drawColumn();
  }
}

