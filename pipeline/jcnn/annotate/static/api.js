// Calls to the server, and the page's elements by their ids.

export const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((e) => [e.id, e]));

export async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("jcnn annotate does not answer. Start it again on the same --port.");
  });
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { isConflict: response.status === 412 });
}

export const ask = async (path, options) => (await call(path, options)).json();

export async function picture(path, options) {
  const response = await call(path, options);
  return response.status === 204 ? null : createImageBitmap(await response.blob());
}

export function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showFault(error) {
  ui.message.textContent = error.message;
}
