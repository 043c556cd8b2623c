// What the tests do to a page in a browser, through its elements and events alone.
const one = (selector) => document.querySelector(selector);
const count = (selector) => document.querySelectorAll(selector).length;
const text = (selector) => one(selector).textContent;
const stroke = (selector) => getComputedStyle(one(selector)).stroke;
const click = (selector) => one(selector).dispatchEvent(new MouseEvent("click", { bubbles: true }));
const key = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));

function type(words) {
  one("input").focus();
  one("input").value = words;
  one("input").dispatchEvent(new Event("input"));
}

function isInView(selector) {
  const { x, y, width, height } = one(selector).getBoundingClientRect();
  return one(selector).contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

function report(actions) {
  const result = document.createElement("script");
  result.type = "result";
  let value;
  try {
    value = actions();
  } catch (error) {
    value = error.stack;
  }
  result.textContent = JSON.stringify(value).replaceAll("<", "\\u003c");
  document.body.append(result);
}
