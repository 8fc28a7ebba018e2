// The map. Its coordinates are the pixels of one sheet on which all scenes lie, with y downwards.

import {$, all, complain, count, element, on, run, state} from "./page.js"

const FINEST = 5
const CARD = 350  // its width, with its margin
const ORDER = ["imagery", "saliency", "searched", "detections", "false_alarms", "missed"]
const FILTERED = ["detections", "false_alarms", "missed"]

export const boundsOf = ([x0, y0, x1, y1]) => L.latLngBounds([y0, x0], [y1, x1])
export const boxOf = (bounds) => [bounds.getWest(), bounds.getSouth(), bounds.getEast(), bounds.getNorth()]
const sheet = run.frames.reduce((hull, frame) => hull.extend(boundsOf(frame)), boundsOf(run.frames[0]))
const coarsest = Math.min(Math.floor(Math.log2(256 / Math.max(...boxOf(sheet)))), -1)

export const map = L.map("map", {
  crs: L.extend({}, L.CRS.Simple, {transformation: new L.Transformation(1, 0, 1, 0)}),
  minZoom: coarsest,
  maxZoom: FINEST,
  fadeAnimation: false,
  attributionControl: false,
})

let version = 0

function query(name) {
  const chosen = FILTERED.includes(name) ? state.filter : {}
  const values = JSON.stringify({chosen, density: devicePixelRatio > 1.25 ? 2 : 1})
  return name === "imagery" ? "" : `?with=${encodeURIComponent(values)}&version=${name === "detections" ? version : 0}`
}

const template = (name) => `${name}/{z}/{x}/{y}${query(name)}`

export const layers = Object.fromEntries(ORDER.map((name, zIndex) => {
  const options = {tileSize: run.tile, bounds: sheet, minZoom: coarsest, maxZoom: FINEST, updateWhenZooming: false, zIndex}
  const layer = L.tileLayer(template(name), {...options, className: name, ...(name === "imagery" && {maxNativeZoom: 0})})
  // A layer that is missing must not pass for one that is empty.
  layer.on("tileerror", () => complain(`Part of the layer "${name}" could not be loaded.`))
  return [name, layer]
}))

// In place, since Leaflet's own way shows nothing until the new tiles have come.
function repaint(name) {
  layers[name].setUrl(template(name), true)
  for (const image of all(`.leaflet-layer.${name} img`)) image.src = image.src.split("?")[0] + query(name)
}
on("filter", () => FILTERED.forEach(repaint))
on("verdict", () => { version += 1; repaint("detections") })

export function showLayers(names) {
  for (const name of ORDER) name === "imagery" || names.includes(name) ? layers[name].addTo(map) : layers[name].remove()
}

// Whole zooms are sharpest and quickest to draw, so the user gets those. A fit may lie between two.
export function atAnyZoom(move) {
  map.options.zoomSnap = 0.125
  move()
  map.options.zoomSnap = 1
}

export const fit = (box) => atAnyZoom(() => map.fitBounds(boundsOf(box), {padding: [12, 12], animate: false}))

// Close enough to judge it, with its surroundings, at a zoom that blurs no pixel.
export function goTo([x0, y0, x1, y1]) {
  const size = map.getSize(), wanted = Math.min(size.x, size.y) / 3.5 / Math.max(x1 - x0, y1 - y0, 24)
  const zoom = Math.max(Math.min(Math.floor(Math.log2(wanted)), 3), coarsest)
  // On a small map, the card would cover the middle.
  const left = size.x < 2.8 * CARD && getComputedStyle($("#card")).position !== "fixed" ? CARD / 2 : 0
  map.setView([(y0 + y1) / 2, (x0 + x1) / 2 + left / 2 ** zoom], zoom, {animate: false})
}

const marker = L.layerGroup().addTo(map)

function mark() {
  marker.clearLayers()
  if (!state.selected) return
  const [x0, y0, x1, y1] = state.selected.box, gap = 7 / 2 ** map.getZoom()
  const around = boundsOf([x0 - gap, y0 - gap, x1 + gap, y1 + gap]), plain = {fill: false, interactive: false}
  L.rectangle(around, {...plain, color: "#000", weight: 4, opacity: 0.6}).addTo(marker)
  L.rectangle(around, {...plain, color: "#fff", weight: 2, dashArray: "6 5"}).addTo(marker)
}
on("selection", mark)
map.on("zoomend", mark)
map.on("moveend", () => {
  $(".leaflet-tile-pane").classList.toggle("pixels", map.getZoom() >= 1)
  $(".leaflet-tile-pane").classList.toggle("between", !Number.isInteger(map.getZoom()))
})

const captions = L.layerGroup().addTo(map)

export function showCaptions(scenes) {
  captions.clearLayers()
  for (const [scene, name] of scenes) {
    const [x0, y0, x1] = run.frames[scene], html = element("span", {}, name.split("/").pop())
    html.style.maxWidth = `${(x1 - x0) * 2 ** map.getZoom()}px`
    const icon = L.divIcon({html, className: "caption", iconSize: [0, 0]})
    L.marker([y0, x0], {icon, interactive: false, keyboard: false}).addTo(captions)
  }
}

// In metres if the middle of the map has a CRS, and otherwise in the scene's pixels.
export function showScale(metres) {
  const each = (metres?.[0] ?? 1) / 2 ** map.getZoom(), power = 10 ** Math.floor(Math.log10(120 * each))
  const length = power * [5, 2, 1].find((step) => step * power <= 120 * each)
  const words = !metres ? `${count(length)} px` : length >= 1000 ? `${count(length / 1000)} km` : `${count(length)} m`
  const zoom = Number((100 * 2 ** map.getZoom()).toPrecision(3))
  $("#scale-words").textContent = `${words} \u00b7 zoom ${count(zoom)}%`
  $("#scale-bar").style.width = `${length / each}px`
}

$("#whole").onclick = () => fit(boxOf(sheet))
$("#actual").onclick = () => map.setZoom(0)
