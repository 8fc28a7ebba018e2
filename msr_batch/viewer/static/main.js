// Starts the page, and keeps its place, filters and selection in the address.

import {ask, on, run, state} from "./page.js"
import {atAnyZoom, fit, map} from "./map.js"
import {select} from "./card.js"
import {setFilter, setLayers, showTab, shownLayers} from "./panels.js"
import "./review.js"

const firstLayers = shownLayers()

function sceneNear({lng: x, lat: y}) {
  const distances = run.frames.map(([x0, y0, x1, y1]) => Math.hypot(Math.max(x0 - x, 0, x - x1), Math.max(y0 - y, 0, y - y1)))
  return distances.reduce((best, distance, scene) => distance < distances[best] ? scene : best, 0)
}

function write() {
  const centre = map.getCenter(), scene = sceneNear(centre), [left, top] = run.frames[scene], {filter, selected} = state
  const values = {
    scene,
    x: (centre.lng - left).toFixed(1),
    y: (centre.lat - top).toFixed(1),
    zoom: map.getZoom(),
    layers: shownLayers().join(),
    score: filter.min_score,
    hide: filter.hidden.join() || undefined,
    selected: selected?.layer && `${selected.layer},${selected.number}`,
  }
  const pairs = Object.entries(values).filter(([, value]) => value !== undefined)
  history.replaceState(null, "", `#${pairs.map((pair) => pair.join("=")).join("&")}`)
}

async function read() {
  const given = new URLSearchParams(location.hash.slice(1)), list = (name) => given.get(name)?.split(",")
  const [x, y, zoom, score] = ["x", "y", "zoom", "score"].map((name) => parseFloat(given.get(name)))
  const frame = run.frames[Number(given.get("scene"))]
  if (frame && Number.isFinite(x + y)) atAnyZoom(() => map.setView([frame[1] + y, frame[0] + x], zoom || 0, {animate: false}))
  else fit(run.start)
  setFilter(Number.isFinite(score) ? score : run.scores[0] - 1, list("hide")?.map(Number).filter(Number.isInteger) ?? [])
  setLayers(list("layers") ?? firstLayers)
  const [layer, number] = list("selected") ?? []
  select(layer ? await ask("object", {layer, number}).catch(() => null) : null)
}

// Browsers limit how often a page may change its address.
let timer
const writeSoon = () => { clearTimeout(timer); timer = setTimeout(write, 100) }
map.on("moveend", writeSoon)
on("filter layers selection", writeSoon)
window.addEventListener("hashchange", read)
read()
showTab("layers")
