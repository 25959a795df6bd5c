package ruleset

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// register is a value that a rule has loaded. Nothing is known of the zero register.
type register struct {
	bytes []byte
	// known marks the bits that are known. Without it, all are.
	known []byte
}

func (r register) knownAt(i int) byte {
	if r.known == nil {
		return 0xff
	}
	return r.known[i]
}

// exact is nil unless every bit is known.
func (r register) exact() []byte {
	for i := range r.bytes {
		if r.knownAt(i) != 0xff {
			return nil
		}
	}
	return r.bytes
}

func (r register) masked(mask, xor []byte) (result register) {
	if len(r.bytes) < len(mask) || len(xor) != len(mask) {
		return result
	}
	for i := range mask {
		result.bytes, result.known = append(result.bytes, r.bytes[i]&mask[i]^xor[i]), append(result.known, r.knownAt(i)|^mask[i])
	}
	return result
}

func (r register) compare(operator uint32, with []byte) answer {
	if len(r.bytes) < len(with) {
		return maybe
	}
	r.bytes = r.bytes[:len(with)]
	if r.exact() != nil {
		order := bytes.Compare(r.bytes, with)
		return answerOf(map[uint32]bool{
			unix.NFT_CMP_EQ: order == 0, unix.NFT_CMP_NEQ: order != 0, unix.NFT_CMP_LT: order < 0,
			unix.NFT_CMP_LTE: order <= 0, unix.NFT_CMP_GT: order > 0, unix.NFT_CMP_GTE: order >= 0,
		}[operator])
	}
	for i := range with {
		if (r.bytes[i]^with[i])&r.knownAt(i) != 0 && (operator == unix.NFT_CMP_EQ || operator == unix.NFT_CMP_NEQ) {
			return answerOf(operator == unix.NFT_CMP_NEQ)
		}
	}
	return maybe
}
