// Users' text reaches the page only through textContent.
const byId = id => document.getElementById(id);
const map = byId("map"), data = JSON.parse(byId("vectors").textContent);
const {width, height} = map.viewBox.baseVal;
const columns = Object.fromEntries(Object.entries(data.columns).map(([name, [kind, text]]) =>
  [name, new window[`${kind}Array`](Uint8Array.from(atob(text), letter => letter.charCodeAt(0)).buffer)]));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const pair = (column, index) => column.subarray(2 * index, 2 * index + 2);
const MOST_ENLARGED = 6, REACH = 12;  // in pixels of the screen

// Detections: two paths for each class, of outlines and of dots.
const boxes = Array.from(columns.score, () => [Infinity, Infinity, -Infinity, -Infinity]);
const lines = data.classes.map(() => ({"outline": [], "outline dot": []}));
let start = 0;
columns.owners.forEach((owner, ring) => {
  const points = columns.points.subarray(start, start += 2 * columns.lengths[ring]), box = boxes[owner];
  points.forEach((value, n) => {
    box[n % 2] = Math.min(box[n % 2], value / data.steps);
    box[n % 2 + 2] = Math.max(box[n % 2 + 2], value / data.steps);
  });
  const kind = pair(columns.size, owner).some(Boolean) ? "outline" : "outline dot";
  lines[columns.class[owner]][kind].push(`M${points.join(" ")}h.1z`);
});
map.classList.toggle("crowded", boxes.length > 5000);
const groups = lines.map((kinds, number) => {
  const add = (parent, tag) => parent.appendChild(document.createElementNS(map.namespaceURI, tag));
  const group = add(byId("detections"), "g");
  group.setAttribute("stroke", data.classes[number][1]);
  for (const [kind, parts] of Object.entries(kinds).filter(([, parts]) => parts.length)) {
    const path = add(group, "path");
    path.setAttribute("class", kind);
    path.setAttribute("d", parts.join(""));
  }
  return group;
});

// The view never leaves the imagery, and has one scale for both axes.
let view = {x: width / 2, y: height / 2, zoom: 1}, marked;
const fitted = () => Math.min(map.clientWidth / width, map.clientHeight / height);
const scale = () => fitted() * view.zoom;
const limited = zoom => clamp(zoom, 1, Math.max(MOST_ENLARGED / fitted(), 2));

function look(change) {
  view = {...view, ...change};
  view.zoom = limited(view.zoom);
  const across = map.clientWidth / scale(), down = map.clientHeight / scale();
  const within = (centre, seen, whole) => seen < whole ? clamp(centre, seen / 2, whole - seen / 2) : whole / 2;
  view.x = within(view.x, across, width);
  view.y = within(view.y, down, height);
  map.setAttribute("viewBox", [view.x - across / 2, view.y - down / 2, across, down].join(" "));
  map.classList.toggle("zoomed", view.zoom > 1);
  mark(marked);
}

function zoomBy(factor, {x, y} = view) {
  const zoom = limited(view.zoom * factor), kept = view.zoom / zoom;
  look({x: x + (view.x - x) * kept, y: y + (view.y - y) * kept, zoom});
}

function mark(box) {
  marked = box;
  const [x0, y0, x1, y1] = (box ?? []).map((edge, side) => edge + (side < 2 ? -REACH : REACH) / scale());
  byId("marker").setAttribute("d", box ? `M${x0} ${y0}H${x1}V${y1}H${x0}z` : "");
}

function goTo([x0, y0, x1, y1], filled) {
  const fits = Math.min(map.clientWidth / (x1 - x0), map.clientHeight / (y1 - y0)) * filled;
  look({x: (x0 + x1) / 2, y: (y0 + y1) / 2, zoom: Math.min(fits, MOST_ENLARGED / 2) / fitted()});
}

function choose(index) {
  byId("chosen").hidden = index < 0;
  mark(boxes[index]);
  if (index < 0) return;
  const [lon, lat] = Array.from(pair(columns.microdegrees, index), value => value / 1e6);
  const [x, y] = pair(columns.centre, index), size = pair(columns.size, index), onEarth = lat <= 90;
  const texts = {
    what: data.classes[columns.class[index]][0],
    score: `Score ${columns.score[index].toFixed(2)}` + (size.some(Boolean) ? `, ${size.join(" × ")} px` : ""),
    file: data.files[columns.file[index]] ?? "",
    pixel: onEarth ? `At pixel ${x}, ${y}` : "",
    axes: onEarth ? "Lat, lon" : "At pixel",
    place: onEarth ? `${lat.toFixed(6)}, ${lon.toFixed(6)}` : `${x}, ${y}`,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  const chip = document.querySelector(`[data-detection="${index}"] svg`);
  byId("close-up").replaceChildren(...chip ? [chip.cloneNode(true)] : []);
  byId("chosen").classList.toggle("right", (view.x - boxes[index][0]) * scale() > map.clientWidth / 6);
}

const pointed = event => new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
const outside = ([x0, y0, x1, y1], {x, y}) => Math.max(x0 - x, x - x1, y0 - y, y - y1, 0);

function detectionAt(point) {
  let nearest = -1, least = Infinity;
  if (byId("detections").style.display) return nearest;
  boxes.forEach((box, index) => {
    if (outside(box, point) > REACH / scale() || groups[columns.class[index]].style.display) return;
    const distance = Math.hypot((box[0] + box[2]) / 2 - point.x, (box[1] + box[3]) / 2 - point.y);
    if (distance < least) [nearest, least] = [index, distance];
  });
  return nearest;
}

let dragged = 0, last;
map.onpointerdown = event => {
  [dragged, last] = [0, event];
  map.setPointerCapture(event.pointerId);
};
map.onpointermove = event => {
  if (map.hasPointerCapture(event.pointerId) && event.pointerId === last.pointerId) {
    const [across, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    [dragged, last] = [dragged + Math.hypot(across, down), event];
    return look({x: view.x - across / scale(), y: view.y - down / scale()});
  }
  const point = pointed(event);
  map.style.cursor = detectionAt(point) < 0 ? "" : "pointer";
  byId("tip").textContent = data.scenes.find(([, ...frame]) => !outside(frame, point))?.[0] ?? "";
};
map.onclick = event => dragged < 4 && choose(detectionAt(pointed(event)));
map.ondblclick = event => zoomBy(2, pointed(event));
map.addEventListener("wheel", event => {
  if (!event.ctrlKey && !event.metaKey) return;  // the page scrolls. A pinch comes with ctrlKey.
  event.preventDefault();
  zoomBy(Math.exp(-clamp(event.deltaY, -40, 40) / 100), pointed(event));
}, {passive: false});
new ResizeObserver(() => look({})).observe(map);

const reveal = () => byId("frame").scrollIntoView({block: "nearest"});
const each = (selector, use) => document.querySelectorAll(selector).forEach(use);
each("[data-zoom]", button => button.onclick = () => zoomBy(Number(button.dataset.zoom)));
each(".switches input", box => box.onchange = () => {
  (groups[box.dataset.class] ?? byId(box.name)).style.display = box.checked ? "" : "none";
  if (box.name === "saliency") byId("saliency-key").hidden = !box.checked;
});
each("[data-detection]", link => link.onclick = event => {
  event.preventDefault();
  goTo(boxes[link.dataset.detection], 0.25);
  choose(Number(link.dataset.detection));
  reveal();
});
each("[data-frame]", link => link.onclick = event => {
  event.preventDefault();
  const frame = link.dataset.frame.split(",").map(Number);
  goTo(frame, 0.9);
  choose(-1);
  mark(frame);
  reveal();
});
each("[data-copy]", button => button.onclick = () => {
  // Unlike navigator.clipboard, this also works on a page that is served over plain HTTP.
  getSelection().selectAllChildren(byId(button.dataset.copy));
  if (document.execCommand("copy")) button.textContent = "Copied";
  setTimeout(() => button.textContent = "Copy", 2000);
});
