package ansible

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// DecodeJSON reads one JSON value, with numbers as json.Number. It stops at the first thing past MaxDepth or MaxItems,
// and at a repeated key, and names the outermost key that holds it.
func DecodeJSON(content []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	value, err := decodeValue(decoder, 1, "the value")
	if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the JSON value")
	}
	return value, nil
}

func decodeValue(decoder *json.Decoder, depth int, owner string) (any, error) {
	token, err := decoder.Token()
	opening, isContainer := token.(json.Delim)
	if err != nil || !isContainer {
		return token, err
	}
	if depth > MaxDepth {
		return nil, fmt.Errorf("%.80s is nested more than %d levels deep", owner, MaxDepth)
	}
	list, object := []any{}, map[string]any{}
	for decoder.More() {
		if len(list)+len(object) == MaxItems {
			return nil, fmt.Errorf("%.80s has more than %d items", owner, MaxItems)
		}
		if opening == '{' {
			err = decodeMember(decoder, depth, owner, object)
		} else {
			list = append(list, nil)
			list[len(list)-1], err = decodeValue(decoder, depth+1, owner)
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	if opening == '{' {
		return object, nil
	}
	return list, nil
}

func decodeMember(decoder *json.Decoder, depth int, owner string, object map[string]any) error {
	token, err := decoder.Token()
	if err != nil {
		return err
	}
	key, _ := token.(string) // The decoder allows nothing else here.
	if _, repeated := object[key]; repeated {
		return fmt.Errorf("%.80s is given twice", key)
	}
	if depth == 1 {
		owner = key
	}
	object[key], err = decodeValue(decoder, depth+1, owner)
	return err
}
