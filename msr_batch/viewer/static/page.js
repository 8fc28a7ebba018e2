// What every part of the page shares. Text reaches the page only as text nodes, so markup in a name stays text.

export const $ = (selector) => document.querySelector(selector)
export const all = (selector) => [...document.querySelectorAll(selector)]
export const count = (number) => number.toLocaleString("en")
export const percent = (share, round = Math.round) => `${round(share * 100)}%`

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties)
  made.append(...children)
  return made
}

export function swatch(colour) {
  const made = element("i")
  made.style.background = colour
  return made
}

export async function ask(question, values = {}) {
  const response = await fetch(question, {method: "POST", body: JSON.stringify(values)}).catch(() => {
    throw new Error("the viewer has stopped. Give msr-batch view again, and open the address that it prints")
  })
  if (!response.ok) throw new Error(await response.text())
  return response.json()
}

// For a question that is asked again and again: one at a time, and once more if it was wanted meanwhile.
export function oneAtATime(action) {
  let isRunning = false, isWanted = false
  return async () => {
    isWanted = true
    if (isRunning) return
    isRunning = true
    try {
      while (isWanted) {
        isWanted = false
        await action()
      }
    } finally {
      isRunning = false
    }
  }
}

export function complain(text) {
  $("#fault").textContent = text
}
window.addEventListener("unhandledrejection", (event) => complain(`Failed: ${event.reason.message}.`))

// The parts tell each other of "filter", "verdict", "selection", "layers" and "tab".
const events = new EventTarget()
export const tell = (name) => events.dispatchEvent(new Event(name))
export const on = (names, action) => names.split(" ").forEach((name) => events.addEventListener(name, () => action()))

export const run = await ask("run")
export const state = {filter: {hidden: []}, classes: [], selected: null, tab: "layers"}
