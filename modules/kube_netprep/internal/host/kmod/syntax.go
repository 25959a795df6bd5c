package kmod

import (
	"slices"
	"strings"
)

// blanks is all that separates words for modprobe, so a carriage return becomes part of a name and disarms the line.
const blanks = " \t"

// parseDirectives reads a modprobe.d file. It passes over comments, options and broken lines.
func parseDirectives(file, content string) []directive {
	var directives []directive
	for line := 1; content != ""; {
		text, rest := cutLine(content)
		if d, ok := parseDirective(text); ok {
			d.file, d.line = file, line
			directives = append(directives, d)
		}
		line += strings.Count(content[:len(content)-len(rest)], "\n")
		content = rest
	}
	return directives
}

// cutLine returns the first line. A backslash joins the next line to it, even to a comment, and is otherwise dropped.
func cutLine(content string) (line, rest string) {
	if line, rest, _ = strings.Cut(content, "\n"); !strings.Contains(line, `\`) {
		return line, rest
	}
	var joined []byte
	for i := 0; i < len(content); i++ {
		switch c := content[i]; c {
		case '\n':
			return string(joined), content[i+1:]
		case '\\':
			if i++; i < len(content) && content[i] != '\n' {
				joined = append(joined, content[i])
			}
		default:
			joined = append(joined, c)
		}
	}
	return string(joined), ""
}

func parseDirective(text string) (directive, bool) {
	command, rest := cutWord(text)
	module, argument := cutWord(rest)
	switch command {
	case aliasCommand:
		argument, _ = cutWord(underscore(argument))
	case blacklistCommand, installCommand, softdepCommand:
	default:
		return directive{}, false
	}
	d := directive{command: command, module: underscorePattern(module), argument: argument, text: strings.Join(strings.Fields(text), " ")}
	return d, module != "" && (argument != "" || command == blacklistCommand)
}

// cutWord returns the first word, and what follows the one blank after it.
func cutWord(text string) (word, rest string) {
	text = strings.TrimLeft(text, blanks)
	if end := strings.IndexAny(text, blanks); end >= 0 {
		return text[:end], text[end+1:]
	}
	return text, ""
}

// underscorePattern spares the dash of a range such as [a-z].
func underscorePattern(pattern string) string {
	spelled := []byte(pattern)
	inRange := false
	for i, c := range spelled {
		inRange = c == '[' || inRange && c != ']'
		if c == '-' && !inRange {
			spelled[i] = '_'
		}
	}
	return string(spelled)
}

// parseCommandLine returns the blacklists of the kernel command line. modprobe adds up its own; the kernel keeps only
// the last of its own, and stops at "--". Neither takes a dash for an underscore here.
func parseCommandLine(arguments string) []directive {
	var forModprobe, forKernel []directive
	words := strings.Fields(strings.ReplaceAll(arguments, `"`, ""))
	initArguments := slices.Index(words, "--")
	for i, word := range words {
		parameter, list, _ := strings.Cut(word, "=")
		switch {
		case parameter == "modprobe.blacklist":
			forModprobe = append(forModprobe, listed(blacklistCommand, list, word)...)
		case underscore(parameter) == kernelBlacklist && (initArguments < 0 || i < initArguments):
			forKernel = listed(kernelBlacklist, list, word)
		}
	}
	return append(forModprobe, forKernel...)
}

func listed(command, list, text string) []directive {
	var directives []directive
	for module := range strings.SplitSeq(list, ",") {
		directives = append(directives, directive{command: command, module: module, file: commandLine, text: text})
	}
	return directives
}
