// The page: it follows the server's state, and says so when it cannot. Text only ever goes into text nodes.

import { Drawing } from "./drawing.js";
import { Orbit } from "./orbit.js";

const PATIENCE = 4000, RETRY = 700, SLOW_ANSWER = 60000; // ms
const SURFEL = 0.017, PRESS = 0.0015; // metres across
const LEAST_VISIBLE = 4, FADED = 0.75;
const $ = (selector) => document.querySelector(selector);
const canvas = $("canvas"), query = $("#search input"), page = Math.random().toString(36).slice(2);
const drawing = new Drawing(canvas, redraw);
const orbit = new Orbit(canvas, redraw, (x, y) => choose(drawing.objectAt(x, y)));
const pictures = new Map(); // the path that each name's image came from, and its figure

let state = { objects: [] }, lostAt = null, saving = false, frame = 0;
let chosen = 0, chosenGrasp = 0, planning = null; // an object's id, a rank, and how a request for its grasps went
let matches = null; // the ids that the search has left, best first

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function swatch(colour) {
  const made = element("i");
  made.style.background = colour;
  return made;
}

// Nodes are replaced only when they differ, so that a click or a selection survives an update.
function fill(parent, children) {
  children.forEach((child, i) => {
    if (!parent.children[i]) parent.append(child);
    else if (parent.children[i].outerHTML !== child.outerHTML) parent.children[i].replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
}

function say(target, text, isError = false) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
  target.classList.toggle("error", isError);
}

async function ask(action, request = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
  try {
    return await (await fetch(action, { ...options, keepalive: true })).json();
  } catch {
    return { error: "objslam did not answer" };
  }
}

function showStanding() {
  let { kind = "busy", headline = "Connecting", detail = "", warnings = [] } = state.standing ?? {};
  const ended = kind === "ended";
  if (lostAt && !ended) {
    [kind, headline] = ["trouble", "Disconnected"];
    detail = `objslam has not answered since ${lostAt}. This is the map as it was then. The page keeps trying.`;
  }
  document.title = `${kind === "trouble" ? `${headline} · ` : ""}objslam${state.source ? `: ${state.source}` : ""}`;
  say($("#source"), state.source ?? "objslam");
  say($("#headline"), headline);
  $("#headline").className = kind;
  say($("#detail"), detail || " ");
  fill($("#warnings"), warnings.map((text) => element("li", {}, text)));
  $("#save").disabled = saving || !!lostAt;
  say($("#save"), state.canSave && !ended ? (saving ? "Saving…" : "Save map") : "");
  const empty = state.objects.length ? "" : (state.empty ?? "");
  say($("#notice"), drawing.gl ? empty : "This browser has no WebGL 2, so the map cannot be drawn.");
}

function showLegend() {
  if (!state.colourings) return;
  fill($("#colouring"), state.colourings.map(({ title }) => element("option", {}, title)));
  const { legend, note } = state.colourings[$("#colouring").selectedIndex], keys = [...legend];
  if (state.objects.some((item) => item.grasps?.rows.length)) keys.push([state.keys.grasp, "the gripper, in a grasp"]);
  if (state.presses) keys.push([state.keys.press, "dots: where a gel pressed"]);
  if (state.trails) keys.push([state.keys.trail, "the way that an object has come"]);
  keys.push([state.keys.path, "the camera and its path"]);
  const entries = keys.map(([colour, meaning]) => element("span", {}, swatch(colour), meaning));
  if ($("#background").checked && legend.length) entries.push(element("span", {}, "Pale dots are the background."));
  fill($("#legend"), note ? [element("span", {}, note), ...entries] : entries);
}

function graspsOf(item) {
  const { rows = [] } = item.grasps ?? {};
  if (planning?.error) return [element("p", { className: "error" }, `No grasps were planned: ${planning.error}`)];
  if (!item.grasps) {
    const button = { name: "plan", disabled: !!(planning || lostAt) };
    return [element("button", button, planning ? "Planning…" : "Plan grasps")];
  }
  const row = (tag, cells, properties) => element("tr", properties, ...cells.map((cell) => element(tag, {}, cell)));
  const lines = rows.map(({ cells }, rank) => {
    const pick = element("button", { name: "grasp", value: rank }, `${rank + 1}`);
    return row("td", [pick, ...cells], { className: rank === chosenGrasp ? "chosen" : "" });
  });
  const table = element("table", {}, row("th", ["Show", ...state.graspHeadings]), ...lines);
  return rows.length ? [table, element("small", {}, state.scoreMeaning)] : [];
}

function showObjects() {
  const byId = new Map(state.objects.map((item) => [item.id, item])), focus = document.activeElement;
  const listed = matches ? matches.map((id) => byId.get(id)).filter(Boolean) : state.objects;
  say($("#count"), `${matches ? `${listed.length} of ` : ""}${byId.size} object${byId.size === 1 ? "" : "s"}`);
  const entries = listed.map((item) => {
    const button = element("button", { name: "object", value: item.id, ariaExpanded: item.id === chosen });
    button.append(swatch(item.colour), `${item.id} ${item.name}`, item.motion ? element("em", {}, item.motion) : "");
    if (item.grasps) button.append(element("small", {}, item.grasps.summary));
    if (item.id !== chosen) return element("li", {}, button);
    const facts = item.facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
    const details = element("div", { className: "details" }, element("dl", {}, ...facts), ...graspsOf(item));
    return element("li", {}, button, details);
  });
  fill($("#objects"), entries);
  if (!focus.isConnected) $(`#objects [name="${focus.name}"][value="${focus.value}"]`)?.focus({ preventScroll: true });
}

function things() {
  const all = state.objects.flatMap((item) => {
    const faded = matches && !matches.includes(item.id) ? FADED : 0, rank = item.id === chosen ? chosenGrasp : 0;
    const grasp = !faded && (!chosen || item.id === chosen) && item.grasps?.rows[rank];
    return [{ ...item, faded, outlined: true }, { pack: grasp?.pack, id: item.id }];
  });
  all.push({ pack: state.path, lines: true }, { pack: state.trails, lines: true }, { pack: state.presses, size: PRESS });
  all.push(...(state.cameras ?? []).map((camera) => ({ ...camera, lines: true })));
  if ($("#background").checked) all.push({ pack: state.background, size: SURFEL });
  return all.filter((thing) => thing.pack);
}

// A label lies on what can be seen of its object, and clear of the others. If its name has no room, its id may have.
function showLabels() {
  const parts = drawing.visibleParts(), placed = [];
  const visible = state.objects.filter((item) => parts.get(item.id)?.length >= LEAST_VISIBLE);
  const order = (item) => (item.id === chosen ? 0 : parts.get(item.id).length);
  $("#labels").replaceChildren();
  for (const item of visible.sort((a, b) => order(a) - order(b))) {
    const label = $("#labels").appendChild(element("span", { className: item.id === chosen ? "chosen" : "" }));
    const places = parts.get(item.id), step = Math.ceil(places.length / 60);
    const name = `${item.id} ${item.name.slice(0, 24)}${item.motion ? `, ${item.motion}` : ""}`;
    const isFree = (box) =>
      box.x >= 0 && box.y >= 0 && box.right <= canvas.clientWidth && box.bottom <= canvas.clientHeight &&
      placed.every((other) => box.right < other.x || other.right < box.x || box.bottom < other.y || other.bottom < box.y);
    const middle = places.reduce((sum, [x]) => sum + x, 0) / places.length;
    const tried = places.filter((_, i) => i % step === 0);
    tried.sort((a, b) => a[1] + Math.abs(a[0] - middle) - b[1] - Math.abs(b[0] - middle));
    const fits = (text) => {
      label.textContent = text;
      const { width, height } = label.getBoundingClientRect();
      const box = tried.map(([x, y]) => new DOMRect(x - width / 2, y - height + 2, width, height)).find(isFree);
      if (box) Object.assign(label.style, { left: `${box.x}px`, top: `${box.y}px` });
      return box && placed.push(box);
    };
    if (![name, `${item.id}`].some(fits)) label.remove();
  }
}

let drawn = "";
function redraw(event) {
  if (event !== "state") drawn = "";
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    if (!state.home) return;
    if (orbit.fitted) orbit.fit(state.home.points, state.home.azimuth);
    const colouring = $("#colouring").selectedIndex, all = things();
    const scene = JSON.stringify([all, orbit.matrices]);
    if (scene === drawn) return;
    drawn = scene;
    drawing.draw(all, orbit.matrices, state.home.level, colouring, state.colourings[colouring].lit);
    showLabels();
    canvas.dataset.drawn = Number(canvas.dataset.drawn ?? 0) + 1;
  });
}

function showAll(cause) {
  showStanding();
  showLegend();
  showObjects();
  redraw(cause);
}

function choose(id) {
  [chosen, chosenGrasp, planning] = [id, 0, null];
  showAll();
  if (getComputedStyle(document.body).display === "grid") $(".details")?.parentNode.scrollIntoView({ block: "nearest" });
}

async function blob(path) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(SLOW_ANSWER) });
  return answer.ok ? answer.arrayBuffer() : null; // or a newer one has displaced it
}

async function loadPicture([name, path]) {
  if (!pictures.has(name)) {
    const figure = element("figure", {}, element("figcaption", {}, name), element("img", { alt: name }));
    pictures.set(name, { image: $("#pictures").appendChild(figure).lastChild });
  }
  const picture = pictures.get(name), bytes = picture.path !== path && (await blob(path));
  if (!bytes) return;
  URL.revokeObjectURL(picture.image.src);
  [picture.path, picture.image.src] = [path, URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" }))];
}

// Everything that the state names is fetched before it is shown, so the page is whole if the server then goes.
async function take(next) {
  const grasps = next.objects.flatMap((item) => item.grasps?.rows ?? []);
  const packs = [...next.objects, ...grasps, ...(next.cameras ?? [])].map((each) => each.pack);
  const paths = new Set([...packs, next.path, next.trails, next.presses, next.background].filter(Boolean));
  const loadPack = async (path) => {
    const bytes = await blob(path);
    if (bytes) drawing.add(path, bytes);
  };
  const wanted = [...paths].filter((path) => !drawing.has(path));
  await Promise.all([...wanted.map(loadPack), ...Object.entries(next.pictures ?? {}).map(loadPicture)]);
  for (const [name, { image }] of pictures) {
    if (!next.pictures?.[name] && pictures.delete(name)) image.parentNode.remove();
  }
  drawing.keepOnly(paths);
  state = next;
}

async function follow() {
  for (let late = 0; ; ) {
    try {
      const address = `state?${new URLSearchParams({ page, shown: state.revision ?? "" })}`;
      const next = { objects: [], ...(await (await fetch(address, { signal: AbortSignal.timeout(PATIENCE) })).json()) };
      late = 0;
      if (next.revision === state.revision && !lostAt) continue;
      await take(next);
      lostAt = null;
    } catch (error) {
      if (error.name === "TimeoutError" && !late++) continue; // it may be this page that was busy
      lostAt ??= new Date().toLocaleTimeString();
    }
    showAll("state");
    if (lostAt) await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

$("#save").onclick = async () => {
  saving = true;
  say($("#saved"), "");
  showStanding();
  const { text, error } = await ask("save");
  saving = false;
  say($("#saved"), error ? `Not saved: ${error}` : `${text}, at ${new Date().toLocaleTimeString()}.`, !!error);
  showStanding();
};

$("#objects").onclick = async ({ target }) => {
  const { name, value } = target.closest("button") ?? {};
  if (name === "object") return choose(Number(value) === chosen ? 0 : Number(value));
  if (name === "grasp") chosenGrasp = Number(value);
  if (name === "plan") {
    const request = (planning = {});
    showAll();
    const answer = await ask("grasps", { id: chosen });
    if (planning === request) planning = answer.error ? answer : null;
  }
  showAll();
};

query.oninput = () => {
  const words = query.value.trim().toLowerCase();
  const named = state.objects.filter((item) => `${item.id} ${item.name}`.toLowerCase().includes(words));
  matches = words ? named.map((item) => item.id) : null;
  const hint = "No object has that name. Find searches by looks; its first use downloads a model of 813 MB.";
  say($("#found"), matches?.length === 0 ? hint : "");
  showAll();
};

$("#search").onsubmit = async (event) => {
  event.preventDefault();
  const text = query.value;
  if (!matches?.length && text.trim()) {
    say($("#found"), "Searching…");
    const { ids = [], error } = await ask("find", { text });
    if (query.value !== text) return;
    matches = ids;
    say($("#found"), error ? `The search failed: ${error}` : ids.length ? "" : `Nothing looks like “${text}”.`, !!error);
  }
  choose(matches?.[0] ?? 0);
};

$("#colouring").onchange = $("#background").onchange = showAll;
$("#fit").onclick = () => {
  orbit.fitted = true;
  redraw();
};
new ResizeObserver(redraw).observe(canvas);
addEventListener("pagehide", () => ask("leave", { page }));
follow();
