// The scenario's text, with its problems marked where they are.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { PostgreSQL, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { EditorState } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

/** The words that both dialects reserve would colour half of a scenario's column names. */
const SCENARIO = SQLDialect.define({
  hashComments: true,
  operatorChars: PostgreSQL.spec.operatorChars?.replace("#", ""),
  keywords:
    "add all alter and as asc begin between by call case check commit committed conflict constraint " +
    "create default delete desc distinct do drop duplicate else end exists for foreign from function " +
    "group having in index insert into is isolation join key left level like limit lock locked not " +
    "nothing nowait on or order primary read references repeatable returning rollback savepoint select " +
    "serializable set share skip table then transaction trigger uncommitted union unique update values " +
    "when where with",
});

/** @param {(text: string) => void} onEdit */
export function createEditor(onEdit) {
  const extensions = [
    lineNumbers(),
    lintGutter(),
    history(),
    bracketMatching(),
    keymap.of([...defaultKeymap, ...historyKeymap]),
    SCENARIO.language,
    syntaxHighlighting(classHighlighter),
    EditorView.lineWrapping,
    EditorView.contentAttributes.of({ "aria-label": "The scenario's SQL", tabindex: "0" }),
    EditorView.updateListener.of(({ docChanged, state }) => {
      if (docChanged) onEdit(state.doc.toString());
    }),
  ];
  const view = new EditorView({ extensions });
  return {
    element: view.dom,
    text: () => view.state.doc.toString(),

    /**
     * Another text starts a new history. An undo into the last one would count as an edit, and replace the draft.
     * @param {string} doc
     */
    show(doc) {
      if (doc !== view.state.doc.toString()) view.setState(EditorState.create({ doc, extensions }));
    },

    /** @param {Problem[]} problems */
    mark(problems) {
      const within = (/** @type {number} */ at) => Math.min(at, view.state.doc.length);
      const marks = problems.flatMap(({ message, helps, place }) =>
        place
          ? {
              from: within(place.from),
              to: within(place.to),
              severity: /** @type {const} */ ("error"),
              message: [message, ...helps].join("\n"),
            }
          : [],
      );
      view.dispatch(setDiagnostics(view.state, marks));
    },

    /** @param {number} at */
    goTo(at) {
      view.dispatch({
        selection: { anchor: Math.min(at, view.state.doc.length) },
        scrollIntoView: true,
      });
      view.focus();
    },
  };
}
