// Polls monitor/stats and shows it. Data reaches the page only as text nodes.

const POLL_MS = 1000, TIMEOUT_MS = 5000, CHART_SECONDS = 120, NONE = "–";

const $ = id => document.getElementById(id);
const show = (id, text) => { $(id).textContent = text; };

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

function row(cells, className) {
  const tr = element("tr", "", className);
  tr.append(...cells.map(cell => element("td", cell)));
  return tr;
}

const number = (n, digits = 0) => n.toLocaleString("en", {maximumFractionDigits: digits});
const rate = (tokens, seconds) => seconds > 0 ? number(tokens / seconds, tokens / seconds < 100 ? 1 : 0) : NONE;
const percent = (part, whole) => whole > 0 ? `${number(100 * part / whole)}%` : NONE;
const duration = seconds => seconds < 1 ? `${number(1000 * seconds)} ms` : `${number(seconds, 1)} s`;

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${number(bytes / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

let latest = null; // the last statistics
let samples = [];  // {at, decode, prefill}, oldest first

// Paths are relative, so that the page also works below a proxy's prefix.
function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  return fetch(path, {...options, headers: {...options.headers, ...(key && {Authorization: `Bearer ${key}`})}});
}

function setStatus(text, className) {
  if ($("status").textContent !== text) Object.assign($("status"), {textContent: text, className});
  $("dashboard").classList.toggle("stale", className !== "good");
}

async function poll() {
  try {
    const response = await request("monitor/stats", {signal: AbortSignal.timeout(TIMEOUT_MS)});
    if (response.status === 401) return askForKey();
    const stats = await response.json();
    if (response.ok) update(stats);
    else setStatus(stats.status === "loading" ? "Loading the model" : `Error ${response.status}`, "");
  } catch {
    setStatus("No answer", "error");
  }
  setTimeout(poll, POLL_MS);
}

function askForKey() {
  const refused = sessionStorage.getItem("key") !== null;
  sessionStorage.removeItem("key");
  setStatus("Locked", "");
  show("unlock-note", refused ? "The server refused that key." : "This server needs its key. It is kept in this tab only.");
  $("unlock-note").className = refused ? "error" : "muted";
  $("dashboard").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
}

$("unlock").addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value);
  $("key").value = "";
  $("unlock").hidden = true;
  poll();
});

function update(stats) {
  const restarted = !latest || stats.uptime_seconds <= latest.uptime_seconds || stats.totals.decode_tokens < latest.totals.decode_tokens;
  const before = restarted ? stats : latest;
  const perSecond = total => restarted ? 0 : (stats.totals[total] - before.totals[total]) / (stats.uptime_seconds - before.uptime_seconds);
  const sample = {at: stats.uptime_seconds, decode: perSecond("decode_tokens"), prefill: perSecond("prefill_tokens")};
  samples = [...(restarted ? [] : samples), sample].filter(s => sample.at - s.at <= CHART_SECONDS);
  latest = stats;

  $("dashboard").hidden = false;
  if (stats.status === "ok") setStatus(stats.scheduler.in_flight ? "Working" : "Ready", "good");
  else setStatus("Unavailable", "error");
  if (restarted) showSetup(stats);
  if (restarted || stats.totals.requests !== before.totals.requests) showRecent(stats.recent);
  showTiles(stats, sample);
  drawCharts();
}

function showSetup(stats) {
  const {id, provenance, components, formats} = stats.artifact;
  document.title = `${stats.model} · ninferkit`;
  show("model", stats.model);
  show("setup", [stats.device, size(stats.memory_bytes), `${number(stats.max_context)} tokens of context`, `${stats.kv.dtype} KV`].join(" · "));

  const facts = [...Object.entries(provenance ?? {}), ["components", components.join(", ")], ["id", id]];
  $("recipe").replaceChildren(...facts.flatMap(([name, value]) =>
    [element("dt", name), element("dd", typeof value === "string" ? value : JSON.stringify(value))]));
  const bytes = formats.reduce((sum, f) => sum + f.bytes, 0);
  $("formats").replaceChildren(...formats.map(f =>
    row([f.format, number(f.tensors), number(8 * f.bytes / f.values, 2), size(f.bytes), percent(f.bytes, bytes)])));
}

function showTiles({totals, kv, scheduler, lanes, drafter, draft_window}, sample) {
  const tile = (id, value, note) => { show(id, value); show(`${id}-note`, note); };
  const bar = (id, part, whole) => { $(id).style.width = `${100 * part / whole}%`; };
  const whenBusy = (tokens, seconds) => seconds > 0 ? `${rate(tokens, seconds)} when busy` : "nothing yet";
  tile("decode", rate(sample.decode, 1), whenBusy(totals.decode_tokens, totals.decode_seconds));
  tile("prefill", rate(sample.prefill, 1), whenBusy(totals.prefill_tokens, totals.prefill_seconds));
  tile("acceptance", percent(totals.accepted, totals.drafted), drafter ? `${drafter}, ${draft_window} a round` : "speculation is off");
  tile("cached", percent(totals.cached_prompt_tokens, totals.prompt_tokens), `of ${number(totals.prompt_tokens)} tokens`);
  tile("kv", percent(kv.occupied_pages, kv.pages), `of ${number(kv.pages)} pages; ${number(kv.saved_pages)} hold saved prefixes`);
  tile("waiting", number(scheduler.waiting), `${scheduler.running} of ${lanes} running`);
  bar("kv-running", kv.occupied_pages - kv.saved_pages, kv.pages);
  bar("kv-saved", kv.saved_pages, kv.pages);
  bar("lanes", scheduler.running, lanes);
  show("requests", `${number(totals.requests)} ended, ${number(totals.rejected)} refused`);
}

function showRecent(recent) {
  $("recent").replaceChildren(...recent.map(r => row([
    `#${r.sequence} ${r.route}`, (r.code || r.finish_reason).replaceAll("_", " "),
    number(r.prompt_tokens), number(r.cached_tokens), number(r.completion_tokens), duration(r.ttft_seconds),
    rate(r.completion_tokens - 1, r.decode_seconds), percent(r.accepted, r.drafted), duration(r.total_seconds),
  ], r.status ? "error" : "")));
}

function drawCharts() {
  if (latest) for (const series of ["decode", "prefill"]) drawChart($(`${series}-chart`), series);
}

function drawChart(canvas, series) {
  const {clientWidth: width, clientHeight: height} = canvas, left = 48, top = 8, bottom = height - 20;
  Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
  const peak = Math.max(10, ...samples.map(s => s[series])), unit = 10 ** Math.floor(Math.log10(peak));
  const ceiling = unit * [1, 2, 4, 6, 8, 10].find(step => step * unit >= peak);
  const x = at => width - (latest.uptime_seconds - at) / CHART_SECONDS * (width - left);
  const y = value => bottom - value / ceiling * (bottom - top);

  const pen = canvas.getContext("2d"), card = canvas.parentElement;
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, {font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right", lineJoin: "round", lineWidth: 2});
  for (const value of [0, ceiling / 2, ceiling]) {
    pen.fillStyle = getComputedStyle(card).borderTopColor;
    pen.fillRect(left, Math.round(y(value)), width, 1);
    pen.fillStyle = getComputedStyle(card.firstElementChild).color;
    pen.fillText(value.toLocaleString("en", {notation: "compact"}), left - 8, y(value));
  }
  pen.fillText("now", width, height - 6);
  pen.textAlign = "left";
  pen.fillText("2 min ago", left, height - 6);

  pen.strokeStyle = pen.fillStyle = getComputedStyle(canvas).color;
  for (const sample of samples) pen.lineTo(x(sample.at), y(sample[series]));
  pen.stroke();
  pen.lineTo(width, bottom);
  pen.lineTo(x(samples[0].at), bottom);
  pen.globalAlpha = 0.15;
  pen.fill();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)"), root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
$("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark.matches;
  localStorage.setItem("theme", root.dataset.theme = dark ? "light" : "dark");
  drawCharts();
});
prefersDark.addEventListener("change", drawCharts);
addEventListener("resize", drawCharts);
poll();
