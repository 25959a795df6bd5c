package main

import (
	"fmt"
	"strings"
)

// page is a Markdown file.
type page struct{ strings.Builder }

func newPage(title string) *page {
	p := &page{}
	p.WriteString("<!-- " + generated + " -->\n")
	p.add("# " + title)
	return p
}

// add writes headings and paragraphs.
func (p *page) add(blocks ...string) {
	for _, block := range blocks {
		p.WriteString("\n" + block + "\n")
	}
}

// table starts a table, to which row adds.
func (p *page) table(columns ...string) {
	p.WriteString("\n")
	p.row(columns...)
	p.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		p.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	p.WriteString("|\n")
}

func code(value any) string { return fmt.Sprintf("`%v`", value) }

func codeList[T ~string](words []T) string {
	spans := make([]string, len(words))
	for i, word := range words {
		if spans[i] = code(word); word == "" {
			spans[i] = "empty"
		}
	}
	return strings.Join(spans, ", ")
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
