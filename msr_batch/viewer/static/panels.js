// The key, the filters, and the lists of detections and scenes.

import {$, all, ask, count, element, on, oneAtATime, percent, run, state, swatch, tell} from "./page.js"
import {boxOf, fit, layers, map, showCaptions, showLayers, showScale} from "./map.js"
import {visit} from "./card.js"

const CLASSES_WITHOUT_OBJECTS = 12  // in a longer key, those with none are left out
const slider = $("#min-score"), switches = all(".layer input")

document.title = `${run.name} \u00b7 msr-batch`
$("#name").textContent = run.name
$("#headline").textContent = run.headline[0]
$("#more").append(...run.headline.slice(1).map((line) => element("p", {}, line)))

export function showTab(name) {
  state.tab = name
  for (const button of all("[data-tab]")) {
    button.setAttribute("aria-selected", button.dataset.tab === name)
    $(`#${button.dataset.tab}`).hidden = button.dataset.tab !== name
  }
  tell("tab")
}
for (const button of all("[data-tab]")) button.onclick = () => showTab(button.dataset.tab)

// Layers

$("[name=saliency]").disabled = $("#saliency-key").hidden = !run.saliency
if (run.saliency) $("#ramp").style.background = `linear-gradient(to right, ${run.saliency})`
$("#saliency-words").textContent = !run.saliency ? "This run stored none."
  : `How much each place stands out. ${run.skips ? "The brightest were searched first." : "This run skipped nothing by it."}`
for (const name of ["missed", "false_alarms"]) {
  const mark = run.marks[name]
  $(`#${name}`).hidden = $(`[name=${name}]`).disabled = !mark
  if (!mark) continue
  $(`#${name} i`).style.color = mark.colour
  $(`#${name} b`).textContent = count(mark.count)
}

export const shownLayers = () => switches.filter((each) => each.checked && !each.disabled).map((each) => each.name)

export function setLayers(names) {
  for (const each of switches) each.checked = names.includes(each.name)
  showLayers(shownLayers())
  tell("layers")
}
for (const each of switches) each.onchange = () => setLayers(shownLayers())

// Filters

slider.min = Math.floor(run.scores[0] * 100) / 100
slider.max = Math.ceil(run.scores[1] * 100) / 100

export function setFilter(minScore, hidden = state.filter.hidden) {
  slider.value = minScore
  $("#min-score-value").textContent = slider.valueAsNumber.toFixed(2)
  state.filter = {hidden, ...(slider.valueAsNumber > Number(slider.min) && {min_score: slider.valueAsNumber})}
  tell("filter")
}
slider.oninput = () => setFilter(slider.value)

function classRow({name, shown, colour}, number) {
  const box = element("input", {type: "checkbox"})
  box.onchange = () => {
    const others = state.filter.hidden.filter((each) => each !== number)
    setFilter(slider.value, box.checked ? others : [...others, number])
  }
  $("#class-names").append(element("option", {value: name}))
  const label = element("label", {title: name}, box, swatch(colour), element("span", {}, shown))
  return element("tr", {hidden: true}, element("td", {}, label), element("td"), element("td"))
}

// Rows stay, so that a box keeps the keyboard's focus.
function showClasses(classes) {
  const table = $("#classes")
  state.classes = classes
  classes.forEach((each, number) => {
    const row = table.rows[number] ?? table.appendChild(classRow(each, number))
    row.hidden &&= !each.total && classes.length > CLASSES_WITHOUT_OBJECTS
    row.querySelector("input").checked = !state.filter.hidden.includes(number)
    row.cells[1].textContent = count(each.here)
    row.cells[2].textContent = count(each.total)
  })
}

// Lists

function detectionRow(object) {
  const note = [object.verdict, run.frames.length > 1 && object.file.split("/").pop().slice(-18)].filter(Boolean).join(", ")
  const cells = [element("span", {}, object.label), element("small", {}, note), element("b", {}, object.score.toFixed(2))]
  const go = () => { isListKept = true; return visit(object) }
  return element("button", {onclick: go, title: object.file}, swatch(object.colour), ...cells)
}

// A list that followed the map would vanish at the first click on it.
let isListKept = false, lastListed
const releaseList = () => { isListKept = false }
map.on("dragstart", releaseList)
for (const name of ["wheel", "click", "keydown"]) $("main").addEventListener(name, releaseList, {capture: true, passive: true})
on("filter tab", releaseList)

const refresh = oneAtATime(async () => {
  const asked = {box: boxOf(map.getBounds()), zoom: Math.round(map.getZoom()), surest_first: $("#order").value === "sure"}
  const view = await ask("view", {...asked, chosen: state.filter})
  showClasses(view.classes)
  showCaptions(view.captions)
  showScale(view.metres)
  $("#problems").textContent = view.problems.map((problem) => `The red area is not shown: ${problem}`).join("\n")
  $("#unopened").hidden = !view.unopened
  if (isListKept) return
  $("#listed-words").textContent = view.count > view.listed.length
    ? `The first ${view.listed.length} of ${count(view.count)} in view.` : `${count(view.count)} in view.`
  const listed = JSON.stringify(view.listed)
  if (listed !== lastListed) $("#listed").replaceChildren(...view.listed.map(detectionRow))
  lastListed = listed
})
map.on("moveend", refresh)
layers.imagery.on("load", refresh)  // only then are its problems known
on("filter verdict tab", refresh)
$("#order").onchange = () => { releaseList(); refresh() }

function sceneRow(scene) {
  const note = scene.error ?? (scene.status === "searched" ? `${percent(scene.share_searched)} searched` : scene.status)
  const name = element("span", {}, scene.source.split("/").pop())
  const cells = [name, element("small", {}, note), element("b", {}, scene.box ? count(scene.detections) : "")]
  return element("button", {onclick: () => fit(scene.box), disabled: !scene.box, title: scene.source}, ...cells)
}

const listScenes = oneAtATime(async () => {
  if (state.tab !== "scenes") return
  const scenes = await ask("scenes", {containing: $("#find").value})
  const some = scenes.count > scenes.listed.length ? `The first ${scenes.listed.length} of ` : ""
  $("#scenes-words").textContent = `${some}${count(scenes.count)} file${scenes.count === 1 ? "" : "s"}, by the run's detections.`
  $("#scene-list").replaceChildren(...scenes.listed.map(sceneRow))
})
$("#find").oninput = listScenes
on("tab", listScenes)
