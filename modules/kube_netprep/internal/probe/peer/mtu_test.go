package peer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// path carries packets up to a size, and loses a share of those by chance.
func path(limit int, loss float64, chance *rand.Rand, tries *int) func([]int) int {
	return func(sizes []int) (largest int) {
		*tries++
		for _, size := range sizes {
			if size <= limit && chance.Float64() >= loss {
				largest = max(largest, size)
			}
		}
		return largest
	}
}

func TestTheSearchFindsTheExactMTU(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		claimed := []int{1280, 1500, 9000, 65535}[chance.IntN(4)]
		limit, tries := 576+chance.IntN(claimed), 0
		size, isSure := searchMTU(60, claimed, path(limit, 0, chance, &tries))
		require.True(t, isSure)
		require.Equal(t, min(limit, claimed), size)
		require.LessOrEqual(t, tries, 12)
	}
}

func TestChanceLossIsNoBlackHole(t *testing.T) {
	chance := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		size, isSure := searchMTU(60, 1500, path(1500, 0.1, chance, new(int)))
		require.True(t, isSure)
		require.Equal(t, 1500, size)
	}
	_, isSure := searchMTU(60, 1500, path(1500, 1, chance, new(int)))
	assert.False(t, isSure)
}
