// Numbers and names as people read them.

const grouping = new Intl.NumberFormat("en-US");
const count = (number) => grouping.format(number);
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const percent = (fraction) => `${Math.round(fraction * 100)}%`;

function duration(seconds) {
  if (seconds < 1e-3) return `${(seconds * 1e6).toFixed(1)} µs`;
  return seconds < 1 ? `${(seconds * 1e3).toFixed(2)} ms` : `${seconds.toFixed(2)} s`;
}

/** A time in nanoseconds, in the unit that suits `largest` and with enough digits to tell those `step` apart. */
function instant(time, largest, step) {
  const [unit, name] = largest >= 1e9 ? [1e9, "s"] : largest >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${(time / unit).toFixed(Math.max(0, Math.ceil(Math.log10(unit / step) - 1e-9)))} ${name}`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power ? `${+(bytes / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${bytes} B`;
}

const gigabytesPerSecond = (bytes, seconds) => (seconds > 0 ? (bytes / seconds / 1e9).toFixed(2) : "–");

/** An enum's value without its prefix: `OUTCOME_TIMED_OUT` is "timed out". A newer server's may be a number. */
const words = (constant, prefix) => String(constant).replace(prefix, "").toLowerCase().replaceAll("_", " ");

const placeName = ({ file, line }) => (line ? `${file}:${line}` : file);

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

