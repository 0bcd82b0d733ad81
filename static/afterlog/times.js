// The server writes times in UTC. This shows them in the reader's zone, and keeps ages ticking.

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const today = new Intl.DateTimeFormat(undefined, clock);
const thisYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock, second: undefined });
const longAgo = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

// Ages follow the server's clock, since the reader's may be wrong.
const skew = Number(document.documentElement.dataset.now) * 1000 - Date.now();

// The same steps as `age` in dashboard/spans.py.
function age(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

function words(element) {
  const moment = new Date(element.dateTime);
  const now = new Date(Date.now() + skew);
  if (element.dataset.as === "since") return age(Math.max(0, now - moment) / 1000);
  if (element.dataset.as === "until") return age(Math.max(0, moment - now) / 1000);
  if (moment.toDateString() === now.toDateString()) return today.format(moment);
  return (moment.getFullYear() === now.getFullYear() ? thisYear : longAgo).format(moment);
}

export function localise(root, selector = "time[datetime]") {
  for (const element of root.querySelectorAll(selector)) {
    const text = words(element);
    if (element.textContent !== text) element.firstChild.nodeValue = text;
  }
}

localise(document);
setInterval(() => localise(document, "time[data-as]"), 1000);
