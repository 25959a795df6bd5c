package nfnl

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/molecule/lab"
)

func open(t *testing.T) *Conn {
	conn, err := Open()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func table(command uint8) Message {
	return NFTables(command, unix.NFPROTO_IPV4, Attributes{}.WithText(unix.NFTA_TABLE_NAME, "test"))
}

func chain(command uint8, name string) Message {
	return NFTables(command, unix.NFPROTO_IPV4, Attributes{}.WithText(unix.NFTA_CHAIN_TABLE, "test").WithText(unix.NFTA_CHAIN_NAME, name))
}

func TestAnInterruptedDumpStartsAgain(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	reader, writer := open(t), open(t)
	names, messages := []string{}, []Message{table(unix.NFT_MSG_NEWTABLE)}
	for i := range 5000 {
		names = append(names, fmt.Sprint("chain-", i))
		messages = append(messages, chain(unix.NFT_MSG_NEWCHAIN, names[i]))
	}
	require.NoError(t, writer.Commit(0, messages...))

	// dump deletes the first chain in the middle of so many attempts.
	dump := func(deletions int) ([]string, error) {
		return Dump(reader, NFTables(unix.NFT_MSG_GETCHAIN, unix.NFPROTO_IPV4, nil), func(m Message) (string, bool) {
			name := m.Attributes.Get(unix.NFTA_CHAIN_NAME).Text()
			if deletions > 0 && name == "chain-100" {
				require.NoError(t, writer.Commit(0, chain(unix.NFT_MSG_DELCHAIN, names[0])))
				deletions, names = deletions-1, names[1:]
			}
			return name, true
		})
	}
	listed, err := dump(2)
	require.NoError(t, err)
	assert.Equal(t, names, listed)
	_, err = dump(dumpAttempts)
	assert.ErrorIs(t, err, errInterrupted)
}

func TestARefusedTransactionChangesNothing(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	conn := open(t)
	earlier, err := conn.Generation()
	require.NoError(t, err)
	require.NoError(t, conn.Commit(earlier, table(unix.NFT_MSG_NEWTABLE)))
	assert.ErrorIs(t, conn.Commit(earlier, table(unix.NFT_MSG_DELTABLE)), unix.ERESTART)

	var refusal *Refusal
	require.ErrorAs(t, conn.Commit(0, chain(unix.NFT_MSG_NEWCHAIN, "a"), chain(unix.NFT_MSG_DELCHAIN, "b")), &refusal)
	assert.Equal(t, map[int]error{1: unix.ENOENT}, refusal.Reasons)
	_, err = conn.Ask(chain(unix.NFT_MSG_GETCHAIN, "a"))
	assert.ErrorIs(t, err, unix.ENOENT)
	_, err = conn.Ask(table(unix.NFT_MSG_GETTABLE))
	assert.NoError(t, err)
}
