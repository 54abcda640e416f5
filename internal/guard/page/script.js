// script.go wraps this in a function, with sha256.

// The challenge's page shows one sentence at a time. The template has them all.
function show(state) {
  for (const element of document.querySelectorAll("[data-edgeban]")) {
    element.hidden = element.dataset.edgeban !== state;
  }
}

const sleep = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

// A message comes at once even in a background tab, where timers are slowed.
function letPageRespond() {
  return new Promise(resolve => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
}

async function solve({ algorithm, challenge, maxnumber, salt, signature }) {
  let number = 0;
  while (number < maxnumber && sha256(salt + number) !== challenge) {
    number++;
    if (number % 5000 === 0) await letPageRespond();
  }
  return btoa(JSON.stringify({ algorithm, challenge, number, salt, signature }));
}

// A provider's challenge needs its widget, so the caller must say how to get the token.
async function fetchPastChallenge(resource, options, getToken) {
  const request = new Request(resource, options);
  const response = await fetch(request.clone());
  if (response.status !== 403) return response;
  const refusal = await response.clone().json().catch(() => null);
  if (refusal?.code !== "CHALLENGE_REQUIRED") return response;

  const { altcha, header, delayMs } = refusal.challenge;
  if (!altcha && !getToken || delayMs > 60000) return response;
  const [answer] = await Promise.all([altcha ? solve(altcha) : getToken(refusal.challenge), pause(delayMs)]);
  request.headers.set(header, answer);
  return fetch(request);
}

// The second is for limits that edgeban cannot see, such as nginx's own.
const pause = (milliseconds = 0) => sleep(Math.max(milliseconds, 1000));

function setCookie(name, value) {
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `${name}=${encodeURIComponent(value)}; Path=/; Max-Age=${value ? 600 : 0}; SameSite=Lax${secure}`;
}

const hasCookie = name => document.cookie.split("; ").some(cookie => cookie.startsWith(name + "="));

function keepsCookies() {
  try {
    setCookie("edgeban_test", "1");
    const kept = hasCookie("edgeban_test");
    setCookie("edgeban_test", "");
    return kept;
  } catch {
    return false; // as in a sandboxed frame
  }
}

// The answer takes several cookies, since a browser keeps none over 4,096 bytes.
function keepAnswer(names, answer) {
  const size = 3000;
  names.forEach((name, i) => setCookie(name, answer.slice(i * size, (i + 1) * size)));
}

function askProvider(address) {
  show("asking");
  return new Promise(resolve => {
    window.edgebanAnswer = resolve;
    window.edgebanFail = () => show("provider");
    document.head.append(Object.assign(document.createElement("script"), { src: address, onerror: window.edgebanFail }));
  });
}

function askToTryAgain() {
  show("again");
  const button = document.querySelector("[data-edgeban=again] button");
  button.focus();
  return new Promise(resolve => button.addEventListener("click", resolve));
}

async function passChallenge(form) {
  const { puzzle, provider, then, delay } = form.dataset;
  const cookies = form.dataset.cookies.trim().split(" ");
  if (!keepsCookies()) return show("cookies");
  // An answer that is still here never reached the server.
  if ("again" in form.dataset || hasCookie(cookies[0])) await askToTryAgain();

  show("working");
  const [answer] = await Promise.all([provider ? askProvider(provider) : solve(JSON.parse(puzzle)), pause(Number(delay))]);
  show("working");
  keepAnswer(cookies, answer);
  if (then === "resend") return show("resend");
  if (then === "reload") return location.reload();
  // Going back must not offer to send the password again.
  history.replaceState(null, "");
  addEventListener("pageshow", event => event.persisted && show("expired"));
  form.submit();
}

// A Content-Security-Policy that forbids the page's style element does not forbid this.
function restoreStyles() {
  for (const style of document.querySelectorAll("style")) {
    if (style.sheet?.cssRules.length) continue;
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(style.textContent);
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  }
}

window.edgeban = { fetch: fetchPastChallenge };
const form = document.getElementById("edgeban-check");
if (form) passChallenge(form).catch(() => show("blocked"));
// Only on edgeban's own page, where a script in a shadow root has no currentScript. A site that loads it keeps its policy.
if (form || !document.currentScript) restoreStyles();
